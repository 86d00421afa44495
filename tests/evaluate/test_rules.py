import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine

from agrupa.evaluate.rule_tree import roundest
from tests.support import ROOT


def meets(frame, condition):
    cells = frame[condition["column"]]
    if "levels" in condition:
        holds = cells.isin(condition["levels"])
    else:
        holds = (cells > condition.get("above", -np.inf)) & (cells <= condition.get("at_most", np.inf))
    return (holds | (cells.isna() & condition["or_missing"])).to_numpy()


@pytest.mark.parametrize(
    ("frame", "path"),
    [
        (load_wine(as_frame=True).data, "kmeans?k=3&scale=zscore&transform=log&"),
        (load_iris(as_frame=True).data + 1e9, "kmeans?k=4&"),
        (pd.read_csv(ROOT / "examples/customers.csv"), "analyze?"),
        (pd.read_csv(ROOT / "examples/customers.csv"), "kmedoids?k=6&"),
    ],
)
def test_applying_the_rules_gives_their_figures(service, frame, path):
    answer = service.file(f"{path}include=rules", frame.to_csv(index=False))
    labels = np.array(answer["labels"])
    ruled = np.full(len(frame), -1)
    for own in answer["rules"]["by_cluster"]:
        assert 0 < len(own["any_of"]) <= 4
        assert all(0 < len(conditions) <= 5 for conditions in own["any_of"])
        is_met = np.any(
            [np.all([meets(frame, one) for one in each], axis=0) for each in own["any_of"]], axis=0
        )
        assert (ruled[is_met] == -1).all()
        ruled[is_met] = own["cluster"]
        assert own["coverage"] == pytest.approx(is_met[labels == own["cluster"]].mean())
        assert own["precision"] == pytest.approx((labels[is_met] == own["cluster"]).mean())
    assert (ruled >= 0).all()
    assert answer["rules"]["fidelity"] == pytest.approx((ruled == labels).mean())
    assert answer["rules"]["fidelity"] > 0.85


def test_words_and_a_small_cluster(service):
    data = {"spend": [*range(100, 200), *range(1_000, 1_100), 90_000, 90_001]}
    rules = service("kmeans", data=data, k=3, include=["rules"])["rules"]
    assert [own["text"] for own in rules["by_cluster"]] == [
        "spend ≤ 600",
        "600 < spend ≤ 50000",
        "spend > 50000",
    ]
    rules = service("kmedoids", data={"area": ["a", "b", "b"] * 9}, k=2, include=["rules"])["rules"]
    assert [own["text"] for own in rules["by_cluster"]] == ["area is a", "area is b"]


def test_a_border_lies_between_its_values(rng):
    for low, high in np.sort(rng.normal(size=(200, 2)) + 10.0 ** rng.integers(-3, 9, (200, 1))).tolist():
        assert low <= roundest(low, high) < high
    assert (roundest(2, 3), roundest(38.64, 38.71), roundest(-4, 7)) == (2, 38.7, 0)


def test_distances_have_no_rules(service):
    assert (
        service.refusal("kmedoids", distances=[1, 5, 6], k=2, include=["rules"]).errors[0]["option"]
        == "include"
    )
