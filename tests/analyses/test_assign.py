import json

import numpy as np
import pytest

from agrupa.schemas.model import Model
from benchmarks.generated import GROUPS
from tests.support import ROOT

# Models of each kind, fitted to a fifth of the iris rows, with what they gave for new rows when they were stored.
VERSION_2 = json.loads((ROOT / "tests/reference/model_v2.json").read_text())


@pytest.mark.parametrize(
    ("endpoint", "options"),
    [
        ("analyze", {}),
        ("kmeans", {"encode": "dummy", "scale": "robust"}),
        ("kmeans", {"encode": "onehot", "metric": "mahalanobis"}),
        ("kmeans", {"features": ["c0"], "encode": "onehot", "init": "random", "n_init": 1}),
        ("kmeans", {"features": ["x1", "x0"], "init": "random", "max_iter": 1}),
        ("kmedoids", {}),
        ("kmedoids", {"features": ["c0", "c1", "coin"], "metric": "jaccard"}),
        ("kmedoids", {"features": ["x0", "x1", "x2"], "metric": "correlation", "scale": "zscore"}),
    ],
)
def test_a_model_repeats_its_training_labels(service, rng, endpoint, options):
    table = GROUPS["mixed, numbers tell most"](rng, 200, 3, 5)[0]
    answer = service(endpoint, data=table, k=4, **options)
    reordered = dict(reversed(table.items()))
    assert service("assign", data=reordered, model=answer["model"])["labels"] == answer["labels"]


def test_new_rows_take_the_training_scale(service):
    model = service("hierarchical", data=[0, 2, 8, 10], k=2, scale="range")["model"]
    answer = service("assign", data=[3, 29], model=model)
    assert (answer["labels"], answer["distance"]) == ([0, 1], pytest.approx([0.2, 2]))


def test_unseen_categories_and_missing_columns(service):
    model = service("kmedoids", data={"x": [0, 1, 9, 10], "c": list("aabb")}, k=2)["model"]
    answer = service("assign", data=[{"x": 9, "c": "z"}, {"x": None, "c": " A"}], model=model)
    assert (answer["labels"], service.warnings(answer)) == ([1, 0], ["unseen_level"])
    assert service.refusal("assign", data={"x": [1]}, model=model).errors[0]["column"] == "c"


@pytest.fixture
def stored():
    return json.loads((ROOT / "tests/reference/model_v1.json").read_text())


def test_a_version_1_model_still_opens(service, stored):
    names = ["age", "income", "visits", "basket", "area", "channel", "uses_app"]
    rows = [
        [25, 30_000, 15, 20, "city", "in store", "yes"],
        [45, None, 5, 120, "suburb", "delivery", "no"],
        [70, 40_000, 8, 40, "village", "pick-up", "no"],
    ]
    answer = service("assign", data=rows, columns=names, model=stored)
    assert answer["labels"] == [0, 1, 2]
    assert answer["distance"] == pytest.approx([0.396598514, 0.912246346, 0.417328795])


def test_a_version_1_model_is_migrated_whole(stored):
    assert Model.model_validate(stored).model_dump(exclude_unset=True) == stored | {"version": 2}


@pytest.mark.parametrize("kind", VERSION_2)
def test_a_version_2_model_still_gives_its_labels(service, kind):
    case = VERSION_2[kind]
    answer = service("assign", model=case["model"], data=case["data"])
    assert answer["labels"] == case["labels"]
    assert answer["distance"] == pytest.approx(case["distance"])


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 3},
        {"prototypes": [[1], [1, 2]]},
        {"prototypes": [[1]]},
        {"labels": [0, 0, 1]},
        {"encode": None},
        {"transform": [1]},
        {"metric": "jaccard"},
    ],
)
def test_a_damaged_model_is_refused(service, stored, damage):
    assert (
        service.refusal("assign", data=np.zeros((1, 9)), model=stored | damage).errors[0]["option"] == "model"
    )
