"""Awkward tables under random options give an answer that fits its schema, or a refusal: never a crash."""

import json
import random
from typing import get_args

import pytest

from agrupa.errors import AgrupaError
from agrupa.operations.handler import OPERATIONS
from agrupa.schemas.table import Plot
from tests.support import response_model

ROUNDS = 400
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
               "braycurtis", "jaccard", "russell_rao", "ochiai", "gower", "weighted_euclidean", "mean_euclidean"],
    "scale": ["zscore", "range", "robust"],
    "missing": ["drop", "mean"],
    "encode": ["onehot", "dummy"],
    "features": [["c0"], ["c1", "c0"]],
    "id_column": ["c1"],
    "columns": [[{"name": "c0", "type": kind, "weight": weight}] for weight in (0, 2) for kind in
                ("numeric", "nominal", "ordinal", "binary", "asymmetric")],
    "quality": [["silhouette", "cophenetic", "dunn", "calinski_harabasz", "davies_bouldin", "manova"], []],
    "linkage": ["single", "complete", "weighted", "centroid", "median", "ward", "divisive"],
    "init": ["k-means++", "random", "spread", "hierarchical"],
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
    if "against" in fields and draw.random() < 0.2:
        request["against"] = {f"c{i}": draw.choices(cells, k=3) for i, cells in enumerate(kinds)}
    return request


@pytest.mark.parametrize("name", [name for name in OPERATIONS if name != "assign"])
def test_random_requests(service, name):
    draw, answered = random.Random(name), 0
    for _ in range(ROUNDS):
        body = json.dumps(random_request(draw, OPERATIONS[name][0]))
        accept = draw.choice(["application/json"] * 4 + ["text/csv", "application/vnd.apache.arrow.stream"])
        try:
            answer = service.raw(name, body, accept=accept)
            if accept == "application/json":
                response_model(name).model_validate_json(answer, extra="forbid")
                if model := json.loads(answer).get("model"):
                    service("assign", data=json.loads(body)["data"], model=model)
            answered += 1
        except AgrupaError:
            continue
        except Exception as error:
            error.add_note(body)
            raise
    assert answered > ROUNDS / 10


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
