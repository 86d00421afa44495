import numpy as np
from numpy.testing import assert_allclose
from sklearn import metrics

from benchmarks.generated import as_columns, planted


def test_analyze_keeps_rows_with_gaps_and_says_how(service, rng):
    rows, labels = planted(rng, 500, 5, 3, 10)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    rows[0] = np.nan
    answer = service("analyze", data=as_columns(rows))
    assert (answer["k"], answer["labels"][0]) == (3, None)
    assert metrics.adjusted_rand_score(labels[1:], answer["labels"][1:]) > 0.95
    assert {"cells_filled", "rows_dropped"} <= set(service.warnings(answer))
    assert_allclose([n["overall_mean"] for n in answer["profiles"][0]["numeric"]], np.nanmean(rows, axis=0))
    assert service("assign", data=as_columns(rows), model=answer["model"])["labels"] == answer["labels"]


def test_analyze_states_its_choices_and_takes_overrides(service, rng):
    answer = service("analyze", data=planted(rng, 90, 2, 3, 9)[0], linkage="complete", k=2, scale="range")
    choices = {choice["option"]: choice["value"] for choice in answer["choices"]}
    assert (choices["method"], choices["k"], choices["scale"], answer["linkage"]) == (
        "hierarchical",
        "2",
        "range",
        "complete",
    )
