import numpy as np
import pytest
from numpy.testing import assert_allclose


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ("zscore", lambda x: (x - x.mean(0)) / x.std(0, ddof=1)),
        ("range", lambda x: (x - x.min(0)) / np.ptp(x, axis=0)),
        ("robust", lambda x: (x - np.median(x, 0)) / np.subtract(*np.percentile(x, [75, 25], axis=0))),
    ],
)
def test_scaling(service, rng, scale, expected):
    rows = rng.exponential(size=(25, 3))
    assert_allclose(
        service("distances", data=rows, scale=scale, include=["scaled"])["scaled"], expected(rows), atol=1e-13
    )


def test_robust_scale_falls_back_to_the_range(service):
    assert service("distances", data=[1, 1, 1, 1, 5], scale="robust", include=["scaled"])["scaled"][-1] == [1]


def test_missing_policies(service):
    assert service("distances", data=[0, None, 4], missing="mean", layout="condensed")["condensed"] == [
        2,
        4,
        2,
    ]
    dropped = service("distances", data=[0, None, 4], missing="drop")
    assert (dropped["kept_rows"], dropped["matrix"]) == ([0, 2], [[0, 4], [4, 0]])
    assert service.refusal("distances", data={"a": [1, 2], "b": [1, None]}).errors[0]["row"] == 1


def test_coding(service):
    table = {"size": ["S", "L", "M"], "fuel": ["gas", "oil", "gas"], "owner": [True, False, True]}
    columns = [{"name": "size", "type": "ordinal", "levels": ["S", "M", "L"]}]
    for encode, expected in (
        ("onehot", [[0, 0, 1, 0, 1], [1, 1, 0, 1, 0], [1, 0, 1, 0, 1]]),
        ("dummy", [[0, 0, 1, 1], [1, 1, 0, 0], [1, 0, 1, 1]]),
    ):
        answer = service(
            "distances", data=table, columns=columns, metric="euclidean", encode=encode, include=["coded"]
        )
        assert answer["coded"] == expected
    assert service.refusal("distances", data=table, metric="euclidean").errors[0]["option"] == "encode"
