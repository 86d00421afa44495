"""A source's labels, which are too many for JSON: streamed back, or written as Parquet."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from agrupa import context
from agrupa.analyses.partitioned.reader import Batch, Reader
from agrupa.analyses.partitioned.survey import Survey
from agrupa.analyses.result import Result
from agrupa.context import Cost, warn
from agrupa.render.table_output import batch_of
from agrupa.schemas import media
from agrupa.tables.sources.output import write_parquet
from agrupa.tables.sources.partitions import Partition

# From a batch to named values, each with one entry for every row that the batch was read with.
Labelling = Callable[[Batch], dict[str, Any]]


def _labelled(reader: Reader, schema: Any, labelling: Labelling, partition: Partition) -> list[Any]:
    def label(batch: Batch) -> Any:
        count = len(batch.arrow)
        if reader.id_column:
            ids = batch.arrow[reader.id_column].cast(schema.field("id").type, safe=False).combine_chunks()
        else:
            ids = pa.array(batch.first_row + np.arange(count))
        found = (
            batch_of(labelling(batch)).columns
            if len(batch.table)
            else [pa.nulls(count, f.type) for f in list(schema)[1:]]
        )
        return pa.RecordBatch.from_arrays([ids, *found], schema=schema)

    return list(reader.visit(partition, label))


def with_labels(
    survey: Survey,
    fields: dict[str, Any],
    labelling: Labelling,
    columns: dict[str, Any],
    destination: str | None,
    accept: str,
) -> Result:
    """`columns` gives the Arrow type of each value that `labelling` returns."""
    reader, source = survey.reader.only("feature", "label").with_ids(), survey.source
    id_type = source.schema.field(reader.id_column).type if reader.id_column else pa.int64()
    task = partial(_labelled, reader, pa.schema({"id": id_type} | columns), labelling)

    def batches() -> Iterator[Any]:
        for part in survey.runner.map(task, source.partitions, "labels"):
            yield from part

    if destination or accept in (media.ARROW, media.CSV):
        held = min(
            source.rows, 2 * context.current().most_threads * max(part.rows for part in source.partitions)
        )
        context.hold(
            Cost(held * (100 if reader.id_column else 40), 0, "Write the source in smaller row groups.")
        )
    else:
        warn(
            "labels_omitted",
            "A source's labels are not sent as JSON. Accept an Arrow stream, or give a `destination`.",
        )
    if destination:
        write_parquet(destination, batches())
        fields["destination"] = destination
    return Result(fields, batches=batches)
