import numpy as np
import pytest
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score

from agrupa.methods.exemplars import MOST_CELLS, MOST_EXEMPLARS
from tests.support import blobs

FITS = [
    ("hierarchical", {"linkage": "single", "k": 2}),
    ("hierarchical", {"linkage": "genie", "k": 2, "metric": "manhattan"}),
    ("density", {}),
    ("density", {"eps": 0.15}),
]


def rings(count, seed):
    return make_circles(count, noise=0.02, factor=0.4, random_state=seed)


def kept(model):
    return np.array(model["exemplars"]["points"] + model["exemplars"].get("noise", []))


@pytest.mark.parametrize(("path", "options"), FITS)
@pytest.mark.parametrize("count", [400, 6_000])
def test_new_rows_go_to_their_own_ring(service, path, options, count):
    rows, truth = rings(count, 0)
    answer = service(path, data=rows, quality=[], **options)
    assert len(kept(answer["model"])) <= MOST_EXEMPLARS
    new_rows, new_truth = rings(500, 1)
    labels = service("assign", model=answer["model"], data=new_rows)["labels"]
    assert adjusted_rand_score([*truth, *new_truth], answer["labels"] + labels) > 0.99
    (far,) = service("assign", model=answer["model"], data=[[0, 3]])["labels"]
    assert far == (-1 if path == "density" else answer["labels"][truth.argmin()])


@pytest.mark.parametrize(("count", "width", "share"), [(900, 2, 1), (9_000, 2, 0.97), (1_500, 100, 0.97)])
def test_training_labels_are_repeated_with_their_noise(service, rng, count, width, share):
    rows = blobs(count, width, 5, 6)[0]
    rows[::8] = rng.uniform(-15, 15, rows[::8].shape)
    answer = service("density", data=rows, quality=[])
    assert answer["noise"] > 0
    assert kept(answer["model"]).size <= MOST_CELLS
    again = service("assign", model=answer["model"], data=rows)["labels"]
    assert np.mean(np.equal(again, answer["labels"])) >= share


def test_gowers_exemplars_may_have_gaps(service):
    data = {"x": [1, 2, None, 3, 21, 22, 23, 24], "kind": list("aaaabbbb")}
    answer = service("density", data=data, min_cluster_size=3)
    assert service("assign", model=answer["model"], data=data)["labels"] == [0] * 4 + [1] * 4


def test_a_tree_with_prototypes_still_loads(service):
    model = service("hierarchical", data=[1, 2, 8, 9], k=2, linkage="ward")["model"] | {"version": 1}
    assert "exemplars" not in model
    assert service("assign", model=model, data=[7, 3])["labels"] == [1, 0]


@pytest.mark.parametrize(
    "damage",
    [
        {"points": [[1, 2]] * 6},
        {"points": [[None]] * 6},
        {"labels": [0, 1]},
        {"labels": [0, 0, 0, 2, 2, 2]},
        {"labels": [0, 0, 0, -1, -1, -1]},
        {"radii": [1]},
        {"radii": []},
        {"radii": [1, -1]},
        {"noise": [[1], [1, 2]]},
    ],
)
def test_damage_is_refused(service, damage):
    model = service("density", data=[1, 2, 3, 11, 12, 13], min_cluster_size=3)["model"]
    model["exemplars"] |= damage
    assert service.refusal("assign", model=model, data=[1]).code == "invalid_model"
