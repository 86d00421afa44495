"""Awkward tables under random options give an answer that fits its schema, or a refusal: never a crash."""

import json
import random
from typing import get_args

import pytest

from agrupa.analyses.catalogue import CATALOGUE
from agrupa.errors import AgrupaError
from agrupa.schemas.table import Plot
from tests.support import ARROW, response_model

ROUNDS = 150
LEAST_SHARE_ANSWERED = {"analyze": 0.8, "hierarchical": 0.7, "anova": 0.5, "validate": 0.8}
CELLS = [
    [0, 1],
    [0.0],
    [1, 2, 3, 4, 5, 6, 7],
    [-1.5, 0, 2.25, 1e9, 1e-9, 1e99],
    [1, 2.5, 4, None],
    [None],
    ["a", "b", "B ", "c", None],
    ["yes", "no"],
    [True, False, None],
    ["1,5", "2.000", "7", "NA", ""],
    ["2024-01-02", "2024-03-04", "=x"],
    ["007", "010", "Total", 2**70],
]
OPTIONS = {
    "metric": ["euclidean", "sqeuclidean", "mahalanobis", "minkowski", "canberra", "correlation", "cosine",
               "braycurtis", "jaccard", "russell_rao", "ochiai", "gower", "weighted_euclidean", "mean_euclidean",
               "haversine", "spearman"],
    "scale": ["zscore", "range", "robust"],
    "missing": ["drop", "mean"],
    "transform": ["log", "rank", "auto"],
    "components": [1, 2, 0.9],
    "eps": [0.5, 2],
    "min_samples": [1, 2],
    "covariance": ["spherical", "diagonal", "tied", "full"],
    "method": ["kmedoids", "mixture", "density"],
    "encode": ["onehot", "dummy"],
    "features": [["c0"], ["c1", "c0"]],
    "id_column": ["c1"],
    "columns": [[{"name": "c0", "type": kind, "weight": weight}] for weight in (0, 2) for kind in
                ("numeric", "nominal", "ordinal", "binary", "asymmetric")],
    "quality": [["silhouette", "cophenetic", "dunn", "calinski_harabasz", "davies_bouldin", "manova"], []],
    "linkage": ["single", "complete", "weighted", "centroid", "median", "ward", "divisive", "genie"],
    "init": ["k-means++", "random", "spread", "hierarchical"],
    "leaf_order": ["optimal"],
    "max_iter": [1],
    "layout": ["condensed"],
    "output": ["similarity"],
    "neighbors": [1, 2],
    "explain": [[0, 1]],
}  # fmt: skip


def random_request(draw, model):
    count, fields = draw.choice([1, 2, 3, 5, 12, 40]), model.model_fields
    kinds = draw.choices(CELLS, [3, 1, 6, 3, 2, 0.3, 2, 2, 1, 0.5, 0.5, 0.5], k=draw.choice([1, 2, 3, 6]))
    request = {"data": {f"c{i}": draw.choices(cells, k=count) for i, cells in enumerate(kinds)}}
    request |= {
        name: draw.choice(values)
        for name, values in OPTIONS.items()
        if name in fields and draw.random() < 0.25
    }
    extras = model.model_json_schema()["properties"].get("include", {}).get("items", {})
    if extras and draw.random() < 0.5:
        request["include"] = [draw.choice(extras.get("enum") or [extras["const"]])]
    if request.get("include") in (["pairwise"], ["report"]) and draw.random() < 0.9:
        del request["include"]
    if "plots" in fields and draw.random() < 0.04:
        request["plots"] = [draw.choice(get_args(Plot))]
    if "k" in fields:
        request["k"] = draw.choice([1, 2, 2, 3, count, "auto"])
    if "labels" in fields:
        request["labels"] = draw.choices(draw.choice(CELLS), k=count)
    if "weights" in fields and draw.random() < 0.25:
        request["weights"] = draw.choices(draw.choice([[0, 1, 2], [0.001, 0.02], [1e-20, 1, 1e20]]), k=count)
    if "against" in fields and draw.random() < 0.2:
        request["against"] = {f"c{i}": draw.choices(cells, k=3) for i, cells in enumerate(kinds)}
    return request


def follow_advice(request, error):
    """Change the request as a user would on reading the refusal. Returns False if it names no way out."""
    option = error.errors[0]["option"] if error.errors else None
    column = error.errors[0]["column"] if error.errors else None
    if error.code == "missing_value" and "Set `missing`" in error.detail and request.get("missing") != "drop":
        request["missing"] = "drop" if request.get("missing") == "mean" else "mean"
    elif option in ("encode", "metric") and "`encode`" in error.detail and "encode" not in request:
        request["encode"] = "onehot"
    elif option == "k" and request.get("k", 1) != 1:
        request["k"] = 1
    elif option == "labels":
        labels = [row % 2 for row in range(len(request["labels"]))]
        changed = labels != request["labels"]
        request["labels"] = labels
        return changed
    elif option in request and option not in ("data", "k"):
        del request[option]
    elif "metric" in request:
        del request["metric"]
    elif column in request["data"] and len(request["data"]) > 1:
        del request["data"][column]
    else:
        return False
    return True


def answer_or_none(service, name, request, accept):
    """The answer to the request, or to what it becomes when each refusal's advice is followed."""
    while True:
        try:
            return service.raw(name, json.dumps(request), accept=accept)
        except AgrupaError as error:
            if not follow_advice(request, error):
                return None


def check_assignment(service, request, answer):
    model = answer["model"]
    assigned = service("assign", data=request["data"], model=model)
    response_model("assign").model_validate(assigned, extra="forbid")
    assert [label is None for label in assigned["labels"]] == [label is None for label in answer["labels"]]
    assert sum(assigned["sizes"]) + assigned["labels"].count(-1) == answer["n"]
    # A tree has no rule for new rows, and under these measures a medoid may be no nearer to itself than to another.
    if model["method"] != "hierarchical" and model["metric"] not in ("russell_rao", "gower"):
        assert assigned["labels"] == answer["labels"]


def check_refit(service, name, request, answer):
    """The model is all that a refit needs, and all that a query does."""
    kept = {option: request[option] for option in ("data", "weights") if option in request}
    again = service(name, **kept, previous=answer["model"], quality=[])
    response_model(name).model_validate(again, extra="forbid")
    try:
        assert service("export", model=answer["model"])["sql"]
    except AgrupaError as error:
        if error.code != "not_exportable":
            raise


@pytest.mark.parametrize("name", [name for name in CATALOGUE if name not in ("assign", "export")])
def test_random_requests(service, name):
    draw = random.Random(name)
    answered = 0
    for _ in range(ROUNDS):
        request = random_request(draw, CATALOGUE[name].request)
        accept = draw.choice(["application/json"] * 4 + ["text/csv", ARROW])
        try:
            body = answer_or_none(service, name, request, accept)
            if body is not None and accept == "application/json":
                response_model(name).model_validate_json(body, extra="forbid")
                if (answer := json.loads(body)).get("model"):
                    check_assignment(service, request, answer)
                    check_refit(service, name, request, answer)
        except Exception as error:
            error.add_note(json.dumps(request))
            raise
        answered += body is not None
    # What is left are tables that nothing can mend, such as a single row for a tree or for an analysis of variance.
    assert answered > LEAST_SHARE_ANSWERED.get(name, 0.85) * ROUNDS


def test_random_csv_text(service):
    draw, answered = random.Random(0), 0
    pieces = [
        *",,,;;\t\n\n\n\r\"' .-%(",
        "1",
        "2",
        "30",
        "1,5",
        "a",
        "b",
        "NA",
        "Total",
        "id",
        "é",
        "1e999",
        "sep=;",
        "٣",
        "²",
    ]
    for _ in range(5 * ROUNDS):
        text = "".join(draw.choices(pieces, k=draw.randrange(25)))
        try:
            answered += service.file("distances?missing=drop", text)["n"] > 0
        except AgrupaError:
            continue
        except Exception as error:
            error.add_note(repr(text))
            raise
    assert answered > ROUNDS / 10
