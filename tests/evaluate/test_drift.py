import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import chi2_contingency
from sklearn.datasets import load_breast_cancer

from agrupa.evaluate.drift import compared
from agrupa.kernels.statistics.bins import bin_counts, chosen_bins
from agrupa.schemas.examples import SHOP_MODEL, SHOPS
from tests.support import ARROW, ROOT

CUSTOMERS = pd.read_csv(ROOT / "examples/customers.csv")


def population(rng, count):
    group = rng.integers(3, size=count)
    return {
        "spend": np.exp(rng.normal(group, 0.7)),
        "visits": rng.poisson(1 + 3 * group),
        "refunds": rng.exponential(size=count) * (rng.random(count) < 0.1),
        "city": np.char.add("c", (rng.zipf(1.6, count) % 12).astype(str)),
    }


@pytest.mark.parametrize("width", [1, 5, 19])
def test_bins_count_as_numpy_does(rng, width):
    numbers = rng.normal(size=(300, width)).round(1)
    numbers[:, -1] = rng.integers(2, size=300)
    numbers[rng.random(numbers.shape) < 0.1] = np.nan
    cuts, counts = chosen_bins(numbers)
    assert np.array_equal(bin_counts(numbers, cuts), counts)
    assert not any(np.isin(own, values).any() for own, values in zip(cuts, numbers.T, strict=True))
    fresh = 2 * numbers[::-1]
    for values, own, found in zip(fresh.T, cuts, bin_counts(fresh, cuts), strict=True):
        bins = np.where(np.isnan(values), 10, np.searchsorted(own, values))
        assert found.tolist() == np.bincount(bins, minlength=11).tolist()


def test_levels_follow_the_g_test_and_the_index(rng):
    for size in (30, 300, 30_000):
        counts = np.array([rng.multinomial(size, own) for own in ([0.4, 0.3, 0.3], [0.2, 0.4, 0.4])], float)
        (level,), (index,) = compared(counts[:1], counts[1:])
        assert bool(level) == (chi2_contingency(counts, lambda_="log-likelihood").pvalue < 0.002)
    old, new = counts / size
    assert (level, index) == (1, pytest.approx(((new - old) * np.log(new / old)).sum(), abs=1e-3))


def test_money_in_cents_is_large_drift_that_names_its_columns(service):
    model = service.file("analyze", CUSTOMERS.to_csv(index=False))["model"]
    usual = service("assign", model=model, data=json.loads(CUSTOMERS.to_json(orient="records")))
    assert (usual["drift"]["level"], usual["drift"]["columns"]) == ("none", [])
    assert np.mean(usual["unusual"]) < 0.02
    cents = CUSTOMERS.assign(income=100 * CUSTOMERS["income"], basket=100 * CUSTOMERS["basket"])
    for count in (20, 300):
        answer = service("assign", model=model, data=json.loads(cents[:count].to_json(orient="records")))
        assert (answer["drift"]["level"], "drift" in service.warnings(answer)) == ("large", True)
        assert {column["name"] for column in answer["drift"]["columns"]} == {"income", "basket"}
        assert np.mean(answer["unusual"]) > 0.9


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("kmeans", {"k": 4, "encode": "onehot", "scale": "zscore"}),
        ("kmedoids", {"k": 4}),
        ("mixture", {"k": 3}),
        ("hierarchical", {"k": 3, "linkage": "genie"}),
    ],
)
def test_fresh_rows_seldom_raise_it(service, rng, path, options):
    levels = []
    for trained in (60, 300, 1_500):
        model = service(path, data=population(rng, trained), quality=[], **options)["model"]
        for count in [20] * 20 + [200] * 15 + [5_000]:
            levels.append(service("assign", model=model, data=population(rng, count))["drift"]["level"])
    assert levels.count("none") >= len(levels) - 1


def test_a_random_half_of_a_real_table_has_not_drifted(service, rng):
    rows = rng.permutation(load_breast_cancer().data)
    for path in ("analyze", "mixture"):
        model = service(path, data=rows[:280], k=2)["model"]
        answer = service("assign", model=model, data=rows[280:])
        assert answer["drift"]["level"] == "none"
        assert np.mean(answer["unusual"]) < 0.06


def test_each_kind_of_change_shows(service, rng):
    model = service("kmedoids", data=population(rng, 1_500), k=3)["model"]
    fresh = population(rng, 1_000)
    for name, values in {
        "city": np.where(rng.random(1_000) < 0.3, "new", fresh["city"]),
        "visits": np.where(rng.random(1_000) < 0.3, None, fresh["visits"]),
        "refunds": -fresh["refunds"],
    }.items():
        drift = service("assign", model=model, data=fresh | {name: values})["drift"]
        assert [column["name"] for column in drift["columns"]] == [name]


def test_columns_that_part_company_show_in_the_distances(service, rng):
    rows = 8 * rng.integers(2, size=(1_000, 1)) + rng.normal(size=(1_000, 2))
    model = service("kmeans", data=rows, k=2)["model"]
    drift = service("assign", model=model, data=rng.permuted(rows, axis=0))["drift"]
    assert (drift["level"], drift["columns"]) == ("large", [])
    assert drift["unusual_share"] == pytest.approx(0.5, abs=0.06)


def test_unusual_rows_keep_their_places(service, rng):
    model = service("kmeans", data=rng.normal(size=(200, 2)), k=2, missing="drop")["model"]
    request = {"model": model, "data": [[0, 0], [None, 1], [9, 9]]}
    assert service("assign", **request)["unusual"] == [False, None, True]
    table = pa.ipc.open_stream(service.raw("assign", service.body(**request), accept=ARROW)).read_all()
    assert table["unusual"].to_pylist() == [False, None, True]


def test_latent_classes_flag_unlikely_levels(service):
    data = {"a": ["x"] * 50 + ["y"] * 50, "b": ["p"] * 50 + ["q"] * 50, "c": ["m", "n"] * 50}
    model = service("mixture", data=data, k=2)["model"]
    fresh = {"a": ["x", "x", "z"], "b": ["p", "q", "p"], "c": ["m"] * 3}
    assert service("assign", model=model, data=fresh)["unusual"] == [False, True, True]


def test_a_model_with_no_baseline_says_so_and_a_damaged_one_is_refused(service):
    answer = service("assign", model=SHOP_MODEL, data=SHOPS)
    assert (answer["drift"], answer["unusual"], service.warnings(answer)) == (None, None, ["no_baseline"])
    model = service("kmeans", data=SHOPS, k=3)["model"]
    for damage in (
        {"cuts": [[1]]},
        {"shares": [1]},
        {"levels": [[0]]},
        {"rows": 1},
        {"counts": [[-1] * 11] * 2},
    ):
        damaged = model | {"baseline": model["baseline"] | damage}
        assert service.refusal("assign", model=damaged, data=SHOPS).code == "invalid_model"
