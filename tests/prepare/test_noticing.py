"""What /analyze notices about columns, and the codes for missing cells that every endpoint takes."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from benchmarks.generated import as_columns, planted


@pytest.fixture
def groups(rng):
    rows, labels = planted(rng, 120, 2, 3, 9)
    return as_columns(rows), labels


def reading(answer, name):
    return next(column for column in answer["columns"] if column["name"] == name)


def check(service, table, labels, warning):
    answer = service("analyze", data=table)
    assert adjusted_rand_score(labels, answer["labels"]) > 0.95
    assert warning in service.warnings(answer)
    assert service("assign", data=table, model=answer["model"])["labels"] == answer["labels"]
    return answer


@pytest.mark.parametrize("code", [-99, -9, 99, 999])
def test_missing_codes_are_gaps(service, rng, code):
    labels = np.arange(100) % 2
    answers = 1.0 + 3 * ((labels[:, None] + np.arange(6)) % 2) + rng.integers(2, size=(100, 6))
    answers[rng.random(answers.shape) < 0.05] = code
    answer = check(service, as_columns(answers), labels, "missing_code")
    means = [column["overall_mean"] for column in answer["profiles"][0]["numeric"]]
    assert means == pytest.approx(answers.mean(axis=0, where=answers != code))
    assert "missing_code" not in service.warnings(service("analyze", data=answers, missing_values=[]))


def test_a_value_of_nines_among_its_like_is_no_code(service):
    for values in ([*range(40, 100)] * 2, [*range(-99, 0, 3)], [5, 30, 60, 99] * 9, [-7, *range(0, 90, 3)]):
        assert "missing_code" not in service.warnings(service("analyze", data={"score": values}))


def test_declared_codes_in_any_spelling_reach_the_model(service):
    text = "id,a,b\n99,1,1\n2,-99.0,2\n3,Refused,8\n4,9,99\n5,8,9\n"
    query = 'missing_values=[-99,"refused"]&columns=[{"name":"b","missing_values":[99]}]'
    answer = service.file(f"kmeans?k=1&missing=mean&{query}", text)
    assert (answer["centroids"], answer["ids"][0]) == ([[6, 5]], 99)
    assert service("assign", data={"a": [-99], "b": [99]}, model=answer["model"])["distance"] == [0]


def test_a_blank_tick_box_is_not_ticked(service, rng):
    labels = np.arange(40) % 2
    table = {
        name: [name if side == place % 2 else None for side in labels] for place, name in enumerate("abcdef")
    }
    table["ones"] = [1 if side else None for side in labels]
    answer = check(service, table | {"age": rng.normal(size=40)}, labels, "tick_boxes")
    assert reading(answer, "a")["levels"] == ["(blank)", "a"]


@pytest.mark.parametrize(
    ("name", "make", "warning"),
    [
        ("rate", lambda rng, _: rng.choice([0.3, 0.1 + 0.2], 120), "constant_column"),
        ("n", lambda rng, _: rng.permutation(120) + 1_000, "columns_set_aside"),
        ("survey_weight", lambda rng, _: rng.lognormal(size=120), "possible_weights"),
        (
            "band",
            lambda _, table: np.where(table["x0"] > np.median(table["x0"]), "up", "down"),
            "columns_set_aside",
        ),
    ],
)
def test_idle_columns_are_set_aside_unless_named(service, rng, groups, name, make, warning):
    table, labels = groups
    table[name] = make(rng, table)
    assert reading(check(service, table, labels, warning), name)["role"] == "describe"
    assert reading(service("analyze", data=table, features=list(table)), name)["role"] == "feature"


def test_dummies_count_as_one_category(service, rng, groups):
    table, labels = groups
    dummies = np.eye(4, dtype=int)[rng.integers(4, size=120)]
    check(service, table | {f"area{level}": dummies[:, level] for level in range(4)}, labels, "dummy_set")
    assert service("analyze", data=dummies[:, 1:])["k"] == 1


def test_codes_and_rating_words_get_their_types(service, rng, groups):
    table, labels = groups
    table["store_code"] = np.array([700, 12, 305])[labels]
    table["region"] = rng.integers(1, 5, 120)
    table["liking"] = np.array(["Agree", "Strongly disagree", "Neutral"])[labels]
    answer = check(service, table, labels, "category_codes")
    assert {"possible_codes", "ratings_ordered"} <= set(service.warnings(answer))
    assert [reading(answer, name)["type"] for name in ("store_code", "region")] == ["nominal", "numeric"]
    assert reading(answer, "liking")["levels"] == ["Strongly disagree", "Neutral", "Agree"]


def test_a_body_weight_is_a_feature_and_places_get_advice(service, groups):
    table, labels = groups
    table = {"lat": table["x0"], "long": table["x1"], "weight": 70.0 + 9 * labels + table["x0"] / 9}
    answer = check(service, table, labels, "possible_coordinates")
    assert reading(answer, "weight")["role"] == "feature"
