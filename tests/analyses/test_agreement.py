import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

from agrupa.schemas.media import CSV


def test_two_labelings_need_no_table(service, rng):
    labels = rng.integers(4, size=200)
    reference = (labels + (rng.random(200) < 0.2) + 2) % 5
    bare = service("validate", labels=labels, reference_labels=reference)["agreement"]
    assert (
        bare
        == service("validate", data=rng.random(200), labels=labels, reference_labels=reference)["agreement"]
    )
    assert bare["adjusted_rand"] == pytest.approx(adjusted_rand_score(labels, reference))
    assert bare["table"] == contingency_matrix(labels, reference).tolist()
    assert [(own["label"], own["reference_label"]) for own in bare["matching"]] == [
        (0, 2),
        (1, 3),
        (2, 4),
        (3, 0),
    ]
    assert bare["matched_share"] == pytest.approx((reference == (labels + 2) % 5).mean())


def test_the_matching_is_the_best_and_not_the_greedy_one(service):
    request = {"labels": [*"a" * 9, *"b" * 4, None], "reference_labels": [*"x" * 5, *"y" * 4, *"x" * 5]}
    answer = service("validate", **request)
    assert [own["reference_label"] for own in answer["agreement"]["matching"]] == ["y", "x"]
    assert (answer["n"], service.warnings(answer)) == (13, ["rows_dropped"])
    text = service.raw("validate", service.body(**request), accept=CSV).decode()
    assert text == 'label,reference_label,rows\n"a","x",5\n"a","y",4\n"b","x",4\n'


@pytest.mark.parametrize(
    ("options", "option"),
    [({"reference_labels": [1]}, "reference_labels"), ({"quality": ["dunn"]}, "quality")],
)
def test_refusals(service, options, option):
    request = {"labels": [1, 2], "reference_labels": [1, 2]} | options
    assert service.refusal("validate", **request).errors[0]["option"] == option
