import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agrupa.context import Context, running
from agrupa.prepare.partitioned import Partitioned
from agrupa.prepare.pipeline import prepare
from agrupa.prepare.steps import Plan
from agrupa.schemas.table import ReadingOptions, TableOptions
from agrupa.settings import Settings
from agrupa.tables.interpret import interpret
from agrupa.tables.sources import column_types, partitions
from agrupa.tables.sources.runners import LocalRunner
from tests.support import ARROW, arrow_bytes, blobs

ROWS, LABELS = blobs(1_500, 20, 3)
ROWS = ROWS.astype(np.float32)
WEIGHTS = np.random.default_rng(0).integers(0, 4, 1_500)
TABLE = pa.table(
    {
        "id": np.arange(1_500),
        "emb": [None if place == 1_100 else row for place, row in enumerate(ROWS)],
        "tags": [["a", "b"][: label + 1] for label in LABELS],
        "w": WEIGHTS,
        "group": LABELS,
    }
)


@pytest.fixture(autouse=True)
def _files(monkeypatch, tmp_path):
    pq.write_table(TABLE[:700], tmp_path / "a.parquet", row_group_size=300)
    doubles = TABLE.set_column(1, "emb", TABLE["emb"].cast(pa.large_list(pa.float64())))
    pq.write_table(doubles[700:], tmp_path / "b.parquet")
    monkeypatch.setenv("AGRUPA_DATA_ROOT", str(tmp_path))
    monkeypatch.setattr(partitions, "BATCH_CELLS", 6_000)
    monkeypatch.setattr(column_types, "HEAD_ROWS", 500)
    with running(Context(Settings())):
        yield


@pytest.mark.parametrize(
    "path",
    [
        "kmeans?init_rows=1,2,3&features=emb&missing=drop",
        "kmeans?init_rows=1,2,3&features=emb,w&missing=mean&include=profiles",
        "anova?label_column=group&weight_column=w&missing=drop",
        "validate?label_column=group&weight_column=w&missing=drop",
        "hierarchical?k=3&features=emb&missing=drop",
    ],
)
def test_a_source_equals_the_table_in_memory(service, assert_alike, path):
    assert_alike(service(path, source="*.parquet"), service.file(path, arrow_bytes(TABLE), ARROW))


def test_batches_and_claims_count_the_parts():
    source = partitions.open_source("*.parquet")
    assert max(len(table) for part in source.partitions for table in part.tables(["emb"])) == 6_000 // 20
    assert source.unpacked_bytes >= 8 * ROWS.size


def test_long_vectors_shorten_the_head(tmp_path):
    pq.write_table(pa.table({"emb": [np.zeros(5_000, np.int8)] * 2}), tmp_path / "long.parquet")
    assert column_types.head_rows(partitions.open_source("long.parquet")) == 2**21 // 5_000
    assert column_types.head_rows(partitions.open_source("a.parquet")) == 500


def test_every_kind_of_pass_has_the_weights():
    source = partitions.open_source("*.parquet")
    head = interpret(source.head(500), TableOptions(weight_column="w"), ["emb"])
    dataset = Partitioned(
        source, LocalRunner(), [column.header() for column in head.columns], ReadingOptions()
    )
    dataset = prepare(dataset, Plan("euclidean", "drop", "none", None, 2, None))
    expected = np.delete(WEIGHTS, 1_100).tolist()
    for passes in (dataset, dataset.for_many_passes()):
        assert passes.reduce(lambda batch: batch.weights.tolist(), list.__add__, "weights") == expected
    assert dataset.take(np.arange(1_090, 1_110)).weights.tolist() == expected[1_090:1_110]


def test_another_length_in_a_later_file_is_named(service, tmp_path):
    pq.write_table(TABLE[:2].set_column(1, "emb", pa.array([[1.0], [2.0]])), tmp_path / "c.parquet")
    error = service.refusal("kmeans?k=2&missing=drop", b'{"source": "*.parquet"}', "application/json")
    assert (error.errors[0]["column"], error.errors[0]["row"]) == ("emb", 1_500)
    assert "c.parquet" in error.detail


def test_the_table_streams_back_with_its_vectors(service):
    body = service.body(source="*.parquet", k=3, missing="drop", include=["table"])
    table = pa.ipc.open_stream(service.raw("kmeans", body, accept=ARROW)).read_all()
    assert table.select(TABLE.column_names).to_pydict() == TABLE.to_pydict()


def test_screening_tests_categories_against_a_vector(service, rng):
    emb = np.hstack([ROWS, rng.integers(0, 2, (1_500, 30))])
    names = np.array(["p", "q", "r"])
    table = {"emb": list(emb), "related": names[LABELS], "unrelated": rng.choice(names, 1_500)}
    answer = service.file("kmeans?k=auto&encode=onehot", arrow_bytes(table), ARROW)
    assert [column["role"] for column in answer["columns"]] == ["feature", "feature", "describe"]


def test_assign_finds_the_vector_by_its_name(service):
    fitted = service.file("kmeans?k=3&features=emb&missing=drop", arrow_bytes(TABLE), ARROW)
    model = fitted["model"]
    body = service.body(source="*.parquet", model=model)
    streamed = pa.ipc.open_stream(service.raw("assign", body, accept=ARROW)).read_all()
    assert streamed["cluster"].to_pylist() == fitted["labels"]
    bare_rows = [list(record.values()) for record in TABLE[:9].to_pylist()]
    for data in ({"emb": ROWS[:9]}, bare_rows):
        assert service("assign", data=data, model=model)["labels"] == fitted["labels"][:9]
    fault = service.refusal("assign", data={"emb": ROWS[:9, 1:]}, model=model).errors[0]
    assert (fault["column"], fault["row"]) == ("emb", 0)
