import copy

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist, pdist

from agrupa.prepare import transform_ranks
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import InMemory
from agrupa.prepare.pipeline import prepare
from agrupa.prepare.steps import Plan
from agrupa.prepare.transforms import Transforming
from agrupa.tables.rows import Rows
from agrupa.tables.table import Column, Table
from benchmarks.generated import as_columns


def scaled(service, **request):
    return np.array(service("distances", include=["scaled"], neighbors=1, **request)["scaled"], float)


def normal_scores(rows):
    return stats.norm.ppf(
        (stats.rankdata(rows, axis=0, nan_policy="omit") - 0.5) / np.isfinite(rows).sum(axis=0)
    )


def kinds(transform="auto", **columns):
    table = [Column(name, "numeric", "feature", values) for name, values in columns.items()]
    dataset = InMemory(Batch.of(Table.of(table, Rows(len(table[0].values)))))
    step = prepare(dataset, Plan("euclidean", "error", transform=transform)).preprocessor.find(Transforming)
    return step.by_name() if step else {}


def test_log_adds_one_only_in_a_column_with_zeros_and_is_scaled_afterwards(service, rng):
    rows = rng.lognormal(size=(30, 2))
    rows[4, 1] = 0
    logs = np.column_stack([np.log(rows[:, 0]), np.log1p(rows[:, 1])])
    assert_allclose(scaled(service, data=rows, transform="log"), logs)
    assert_allclose(scaled(service, data=rows, transform="log", scale="zscore"), stats.zscore(logs, ddof=1))
    gower = service("distances", data=rows, transform="log", metric="gower", layout="condensed")
    assert_allclose(gower["condensed"], pdist(logs / np.ptp(logs, axis=0), "cityblock") / 2)
    assert kinds("log", a=rows[:, 0], b=rows[:, 1]) == {"a": "log", "b": "log1p"}


def test_values_with_no_log_are_named(service):
    fault = service.refusal("kmeans", data={"a": [1, 2, 3], "b": [1, 5, -2]}, k=2, transform="log").errors[0]
    assert (fault["row"], fault["column"]) == (2, "b")
    model = service("kmeans", data={"a": [1, 2, 30]}, k=2, transform="log")["model"]
    fault = service.refusal("assign", data={"a": [1, 0]}, model=model).errors[0]
    assert (fault["row"], fault["column"]) == (1, "a")
    assert (
        service.refusal("kmeans", data=[1, 2, 3], init=[0, 2], transform="log").errors[0]["option"] == "init"
    )


def test_a_columns_own_transform_wins_and_needs_numbers(service):
    table = {"a": [1, 2, 4], "b": [1, 2, 4], "c": ["x", "y", "x"]}
    own = [{"name": "b", "transform": "none"}]
    found = scaled(service, data=table, features=["a", "b"], transform="log", columns=own)
    assert_allclose(found, np.column_stack([np.log([1, 2, 4]), [1, 2, 4]]))
    refusal = service.refusal("distances", data=table, columns=[{"name": "c", "transform": "log"}])
    assert refusal.errors[0]["column"] == "c"
    bits = [[0, 1, 1], [1, 1, 0], [0, 0, 1]]
    answer = service("distances", data=bits, metric="jaccard", transform="rank", layout="condensed")
    assert_allclose(answer["condensed"], pdist(bits, "jaccard"))


def test_rank_gives_normal_scores_and_interpolates_new_rows(service, rng):
    rows = rng.exponential(size=(200, 2)).round(1)
    assert_allclose(scaled(service, data=rows, transform="rank"), normal_scores(rows), atol=1e-12)
    scores = normal_scores(np.array([[1.0], [2], [4]]))
    answer = service("distances", data=[1, 2, 4], against=[3, 99], transform="rank")
    assert_allclose(answer["matrix"], cdist(scores, [scores[1:].mean(axis=0), scores[2]]), atol=1e-12)


def test_rank_says_when_it_interpolates(service, rng, monkeypatch):
    monkeypatch.setattr(transform_ranks, "_MOST_KNOTS", 1_000)
    rows = rng.lognormal(sigma=2, size=(9_000, 1))
    answer = service("kmeans", data=rows, k=2, transform="rank", include=["scaled"], quality=[])
    assert "ranks_interpolated" in service.warnings(answer)
    assert len(answer["model"]["columns"][0]["transform"]["knots"]) <= 1_000
    assert_allclose(answer["scaled"], normal_scores(rows), atol=0.02)


def test_auto_takes_only_the_columns_with_a_tail(rng):
    count = 2_000
    is_rare = rng.random(count) < 0.1
    found = kinds(
        tail=rng.lognormal(size=count),
        low_tail=-rng.lognormal(size=count),
        zeros=rng.lognormal(size=count) * (rng.random(count) < 0.4),
        normal=rng.normal(size=count),
        groups=rng.normal(size=count) + 10 * is_rare,
        two_values=5.0 * is_rare,
        constant=np.full(count, 0.1),
    )
    assert list(found) == ["tail", "low_tail", "zeros"]
    assert all(name.startswith("power ") for name in found.values())


def test_auto_evens_a_column_out_in_any_unit_and_keeps_its_order(service, rng):
    rows = rng.lognormal(size=(500, 2)) * [1, -1]
    found = scaled(service, data=rows, transform="auto")
    assert np.abs(stats.skew(found)).max() < 0.3
    assert_array_equal(found.argsort(axis=0), rows.argsort(axis=0))
    assert_allclose(scaled(service, data=rows * 1e-6 - 3e-6, transform="auto"), found, atol=1e-9)
    far = service("distances", data=rows, against=[[-1e9, 1e9], [1e90, -1e90]], transform="auto")
    assert np.isfinite(far["matrix"]).all()


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "zscore", "transform": "auto"},
        {"scale": "robust", "transform": "rank"},
        {"scale": "range", "transform": "log", "components": 2},
        {"metric": "mahalanobis"},
        {"metric": "gower"},
    ],
    ids=str,
)
def test_whole_weights_are_repeated_rows(service, rng, options):
    rows = rng.lognormal(size=(40, 3))
    weights = rng.integers(4, size=40)
    repeated = np.repeat(np.arange(40), weights)
    weighted = np.array(service("distances", data=rows, weights=weights, **options)["matrix"])
    expected = service("distances", data=rows[repeated], **options)["matrix"]
    assert_allclose(weighted[np.ix_(repeated, repeated)], expected, atol=1e-9)


@pytest.mark.parametrize("transform", ["log", "rank", "auto"])
@pytest.mark.parametrize("endpoint", ["kmeans", "kmedoids", "analyze"])
def test_models_repeat_their_labels(service, rng, endpoint, transform):
    table = as_columns(rng.lognormal(sigma=1.5, size=(80, 2))) | {"kind": rng.choice(["a", "b"], 80)}
    coding = {"encode": "onehot"} if endpoint == "kmeans" else {}
    answer = service(endpoint, data=table, k=3, transform=transform, **coding)
    assert "transform" in answer["model"]["columns"][0]
    assert service("assign", data=table, model=answer["model"])["labels"] == answer["labels"]


def test_centroids_and_init_are_in_original_units(service):
    answer = service("kmeans", data=[1, 2, 40, 100, 1000], init=[1, 200], transform="log", scale="zscore")
    assert_allclose(answer["centroids"], [[1.5], [380]])


def test_anova_tests_the_transformed_numbers(service, rng):
    values = rng.lognormal(size=40)
    answer = service("anova", data=values, labels=np.arange(40) // 20, transform="log")
    assert answer["variables"][0]["f"] == pytest.approx(
        stats.f_oneway(*np.log(values).reshape(2, 20)).statistic
    )


def test_dominance_is_judged_after_the_transform(service, rng):
    rows = rng.lognormal(size=(50, 2)) * [1, 1e4]
    assert "scale_dominance" in service.warnings(service("distances", data=rows))
    assert not service.warnings(service("distances", data=rows, transform="log"))


@pytest.mark.parametrize(
    "damage",
    [{"kind": "rank"}, {"kind": "rank", "knots": [2, 1], "scores": [0, 1]}, {"kind": "power", "unit": 0}],
)
def test_damaged_transforms_are_refused(service, damage):
    model = copy.deepcopy(service("kmeans", data=[1, 2, 9], k=2)["model"])
    model["columns"][0]["transform"] = damage
    assert service.refusal("assign", data=[1], model=model).code == "invalid_model"


@pytest.mark.parametrize("transform", ["log", "rank", "auto"])
def test_a_source_is_prepared_as_its_table_is(service, rng, tmp_path, monkeypatch, transform):
    monkeypatch.setenv("AGRUPA_DATA_ROOT", str(tmp_path))
    monkeypatch.setattr(transform_ranks, "_MOST_KNOTS", 500)
    table = as_columns(rng.lognormal(size=(1_500, 3)))
    table["counts"] = rng.geometric(0.2, 1_500) - 1.0
    for part in range(3):
        pq.write_table(pa.table(table)[500 * part : 500 * (part + 1)], tmp_path / f"{part}.parquet")
    options = {"init_rows": [0, 1, 2], "transform": transform, "scale": "zscore", "components": 2}
    found = service("kmeans", source="*.parquet", **options)
    expected = service("kmeans", data=table, **options)
    assert found["sizes"] == expected["sizes"]
    assert_allclose(found["model"]["prototypes"], expected["model"]["prototypes"], atol=1e-9)
    assert service("assign", source="*.parquet", model=found["model"])["sizes"] == found["sizes"]
