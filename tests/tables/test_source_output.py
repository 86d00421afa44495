import errno
import os
import weakref

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agrupa import context
from agrupa.errors import OptionError
from agrupa.settings import Settings
from agrupa.tables.sources.output import write_parquet
from agrupa.tables.sources.runners import LocalRunner

BATCH = pa.record_batch({"cluster": [0, 1]})


@pytest.fixture(params=["hard links", "no hard links", "no unnamed files either"])
def output_root(request, tmp_path, monkeypatch):
    def unsupported(*_, **__):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    if request.param != "hard links":
        monkeypatch.setattr(os, "link", unsupported)
    if request.param == "no unnamed files either":
        # A kernel that does not know the flag sees only this part of it.
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)
    with context.running(context.Context(Settings(output_root=tmp_path, cache_dir=tmp_path))):
        yield tmp_path


def test_a_destination_is_written_whole(output_root):
    write_parquet("new/labels.parquet", iter([BATCH, BATCH]))
    assert [path.name for path in output_root.rglob("*")] == ["new", "labels.parquet"]
    assert pq.read_table(output_root / "new/labels.parquet")["cluster"].to_pylist() == [0, 1, 0, 1]


def test_a_file_that_appears_meanwhile_is_kept(output_root):
    def batches():
        yield BATCH
        (output_root / "labels.parquet").write_text("theirs")

    with pytest.raises(OptionError, match="exists already"):
        write_parquet("labels.parquet", batches())
    assert (output_root / "labels.parquet").read_text() == "theirs"


def test_a_failed_job_leaves_nothing(output_root):
    def batches():
        yield BATCH
        raise MemoryError

    with pytest.raises(MemoryError):
        write_parquet("labels.parquet", batches())
    assert list(output_root.iterdir()) == []


def test_outcomes_that_were_passed_on_are_freed_before_more_are_made():
    alive = weakref.WeakSet()

    class Outcome:
        def __init__(self, _):
            alive.add(self)
            self.others = len(alive) - 1

    with context.running(context.Context(Settings(threads=1))):
        # The loop's variable holds one.
        assert max(outcome.others for outcome in LocalRunner(4).map(Outcome, range(12), "labels")) == 4
