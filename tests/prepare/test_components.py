import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

from benchmarks.generated import as_columns, planted


def scores(service, **request):
    return np.array(service("distances", include=["scaled"], neighbors=1, **request)["scaled"])


@pytest.mark.parametrize(("shape", "wanted"), [((60, 8), 3), ((60, 8), 0.8), ((12, 40), 4), ((12, 40), 12)])
def test_scores_are_scikit_learns(service, rng, shape, wanted):
    rows = rng.normal(size=shape) @ rng.normal(size=(shape[1], shape[1])) + 1e4
    expected = PCA(wanted, svd_solver="full").fit_transform(rows)
    assert_allclose(scores(service, data=rows, components=wanted), expected, atol=1e-8)


def test_small_components_keep_their_digits(service, rng):
    rows = rng.normal(size=(50, 3)) * [1e6, 1, 1e-2] @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    expected = PCA(3, svd_solver="full").fit_transform(rows)
    assert_allclose(scores(service, data=rows, components=3), expected, atol=1e-7)


def test_column_weights_come_first(service, rng):
    rows = rng.normal(size=(30, 3))
    columns = [{"name": name, "weight": weight} for name, weight in zip("abc", [9, 1, 0], strict=True)]
    expected = PCA(2).fit_transform(rows * [3, 1, 0])
    assert_allclose(scores(service, data=rows, columns=columns, components=2), expected, atol=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "gower"},
        {"metric": "jaccard"},
        {"metric": "haversine"},
        {"components": 3},
        {"components": 0},
        {"components": 1.5},
    ],
    ids=str,
)
def test_refusals_name_the_option(service, options):
    refusal = service.refusal("distances", data=[[0, 1], [1, 1], [1, 0]], **{"components": 1} | options)
    assert refusal.errors[0]["option"] == "components"


def test_precomputed_distances_have_no_components(service):
    assert (
        service.refusal("kmedoids", distances=[1, 2, 2], k=2, components=1).errors[0]["option"]
        == "components"
    )


def test_a_constant_table_has_scores_of_zero(service):
    assert not scores(service, data=[[1, 2]] * 4, components=0.9).any()


def test_a_model_repeats_labels_with_gaps_and_is_checked(service, rng):
    rows, _ = planted(rng, 200, 6, 3, 5)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    answer = service("analyze", data=as_columns(rows), components=2)
    model = answer["model"]
    assert answer["k"] == 3
    assert service("assign", data=as_columns(rows), model=model)["labels"] == answer["labels"]
    model["components"]["axes"].pop()
    assert service.refusal("assign", data=as_columns(rows), model=model).code == "invalid_model"
