"""/analyze with each method and each way of preparing rows."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_moons
from sklearn.metrics import adjusted_rand_score

from tests.support import blobs


def choices(answer):
    return {choice["option"]: choice["value"] for choice in answer["choices"]}


def test_long_tails_are_transformed_by_default(service):
    rows, labels = blobs(600, 3, 3, spread=5, seed=2)
    answer = service("analyze", data=np.exp(rows / 2), k=3)
    assert adjusted_rand_score(labels, answer["labels"]) > 0.95
    assert choices(answer)["transform"] == "auto"
    assert any(column.get("transform", "").startswith("power") for column in answer["columns"])
    assert service("assign", data=np.exp(rows / 2), model=answer["model"])["labels"] == answer["labels"]


def test_unscaled_columns_keep_their_units(service, rng):
    rows = rng.lognormal(0, 1.5, (200, 2))
    assert service("analyze", data=rows, k=2, scale="none", include=["scaled"])["scaled"] == rows.tolist()


def test_density_gives_every_row_a_label(service):
    rows, labels = make_moons(400, noise=0.05, random_state=0)
    rows = np.vstack([rows, [[-3, 3]]])
    answer = service("analyze", data=rows, method="density", include=["report"])
    assert adjusted_rand_score([*labels, 0], answer["labels"]) == 1
    assert "requested" not in answer["summary"]
    assert service("assign", data=rows, model=answer["model"])["labels"] == answer["labels"]
    assert service.refusal("analyze", data=rows, method="density", k=2).errors[0]["option"] == "k"


def test_a_mixture_of_one_groups_shape_is_no_segmentation(service, rng):
    answer = service("analyze", data=rng.uniform(size=(400, 2)), method="mixture")
    assert (answer["k"], answer["selection"]["structure"]) == (1, "none")


@pytest.mark.parametrize("method", ["kmeans", "mixture"])
def test_components_of_a_mixed_table_with_gaps(service, method):
    rows, species = load_iris(return_X_y=True)
    rows[::20, 1] = np.nan
    table = dict(zip("abcd", rows.T, strict=True)) | {"kind": np.array(list("xyz"))[species]}
    options = {"encode": "onehot", "metric": "euclidean"} if method == "mixture" else {}
    answer = service("analyze", data=table, method=method, components=3, k=3, include=["scaled"], **options)
    assert answer["coded_columns"] == ["PC1", "PC2", "PC3"]
    assert 0.8 < answer["variance_kept"] < 1
    assert adjusted_rand_score(species, answer["labels"]) > 0.7


def test_places_are_not_cut_along_the_date_line(service, rng):
    labels = np.arange(200) % 2
    places = np.array([[-18, 180], [35, 139]])[labels] + rng.normal(size=(200, 2))
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    for endpoint, options in (("analyze", {}), ("density", {"eps": 300})):
        answer = service(endpoint, data=places, metric="haversine", include=["profiles"], **options)
        assert answer["labels"] == labels.tolist()
        longitudes = [abs(profile["numeric"][1]["mean"]) for profile in answer["profiles"]]
        assert longitudes == pytest.approx([180, 139], abs=0.4)


def test_embeddings_in_a_list_column(service, rng):
    labels = rng.integers(3, size=300)
    vectors = rng.normal(size=(3, 40))[labels] + 0.4 * rng.normal(size=(300, 40))
    for options in ({}, {"metric": "cosine"}):
        answer = service(
            "analyze",
            data={"embedding": vectors, "age": rng.normal(size=300)},
            features=["embedding"],
            **options,
        )
        assert (answer["method"], adjusted_rand_score(labels, answer["labels"])) == ("kmeans", 1)
        assert [entry["name"] for entry in answer["profiles"][0]["numeric"]] == ["age"]
