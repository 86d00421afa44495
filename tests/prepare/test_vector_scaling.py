import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import zscore

from agrupa.kernels.distances.matrix import square_matrix
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import InMemory
from agrupa.prepare.pipeline import load_preprocessor, model_features, prepare
from agrupa.prepare.steps import Plan
from agrupa.schemas.model import Model
from agrupa.tables.rows import Rows
from agrupa.tables.table import Column, Table


@pytest.fixture
def vector(rng):
    return rng.lognormal(size=(20, 3)) * [1, 5, 20]


def prepared(vector, plan, beside=None):
    columns = [Column(f"v[{i}]", "numeric", "feature", part, part_of="v") for i, part in enumerate(vector.T)]
    if beside is not None:
        columns.append(Column("x", "numeric", "feature", beside))
    return prepare(InMemory(Batch.of(Table.of(columns, Rows(len(vector))))), plan).whole


def test_a_vector_keeps_its_shape_and_has_one_columns_variance(vector, rng):
    beside = rng.lognormal(size=20)
    batch = prepared(vector, Plan("euclidean", "error", "zscore", transform="log"), beside)
    assert_allclose(
        batch.coded[:, :3], (vector - vector.mean(axis=0)) / np.sqrt(vector.var(axis=0, ddof=1).sum())
    )
    assert_allclose(batch.coded[:, 3], zscore(np.log(beside), ddof=1))


def test_a_given_scale_goes_part_by_part(vector):
    batch = prepared(vector, Plan("cosine", "error", "zscore", scales_parts=True))
    assert_allclose(batch.coded, zscore(vector, ddof=1))


def test_a_lone_vector_is_left_alone_under_cosine(vector):
    assert_allclose(prepared(vector, Plan("cosine", "error", "zscore")).coded, vector)


def test_gower_counts_a_vector_once_and_so_does_its_model(vector, rng):
    beside = rng.random(20)
    batch = prepared(vector, Plan("gower", "error"), beside)
    of_vector = cdist(vector, vector, "cityblock") / 3 / np.ptp(vector, axis=0).max()
    of_number = np.abs(beside - beside[:, None]) / np.ptp(beside)
    assert_allclose(square_matrix(batch.space), (of_vector + of_number) / 2)
    model = Model(version=2, method="kmedoids", **batch.preprocessor.save(batch.table.columns))
    assert [feature.part_of for feature in model_features(model)] == ["v", "v", "v", None]
    again = load_preprocessor(model).apply(Batch.of(batch.table))
    assert_allclose(square_matrix(again.space), square_matrix(batch.space))
