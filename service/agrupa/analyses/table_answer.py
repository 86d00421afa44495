"""The fields that every response has: how the table was read."""

from collections.abc import Mapping
from typing import Any

from agrupa.context import Cost, hold
from agrupa.errors import OptionError
from agrupa.kernels.jit import Matrix
from agrupa.prepare.components import Components
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.pipeline import as_shown
from agrupa.prepare.transforms import Transforming
from agrupa.schemas.table import ColumnReading, ReadingOptions, TableAnswer
from agrupa.tables.table import Column
from agrupa.tables.vectors import as_callers_see


def column_reading(column: Column) -> ColumnReading:
    """How a column was read."""
    fields: dict[str, Any] = {"name": column.name, "type": column.type, "role": column.role}
    return ColumnReading(**fields, levels=column.levels) if column.levels else ColumnReading(**fields)


def column_readings(columns: list[Column], transforms: Mapping[str, str]) -> list[ColumnReading]:
    """How each column was read, with one entry for all the parts of a vector."""
    readings = []
    for group in as_callers_see(columns):
        reading = column_reading(group[0])
        if group[0].name in transforms:
            reading = reading.updated(transform=transforms[group[0].name])
        if group[0].part_of is not None:
            reading = reading.updated(name=group[0].part_of, type="vector", length=len(group))
        readings.append(reading)
    return readings


def coded_rows(dataset: Dataset, extra: str) -> Matrix:
    """The rows as they were analysed, for the entry of `include` that asks for them."""
    if dataset.whole is None or dataset.metric.is_precomputed:
        raise OptionError(f"`{extra}` needs `data`, not `distances`.", option="include")
    # A copy in the caller's terms. Its JSON is written in blocks, at about 40 ns a number.
    coded = dataset.whole.coded
    hold(Cost(2 * coded.nbytes, 40 * coded.size, f"Leave out `{extra}`."))
    return as_shown(dataset.preprocessor, dataset.whole.coded)


def table_answer(dataset: Dataset, options: ReadingOptions, count: int | None = None) -> TableAnswer:
    """The fields of every response. `count` is the number of rows, where it is known without a summary."""
    rows = None if dataset.whole is None else dataset.whole.rows
    scaled = coded_rows(dataset, "scaled") if options.includes("scaled") else None
    names_columns = not dataset.metric.is_precomputed and (
        options.includes("scaled") or options.includes("coded")
    )
    transforming = dataset.preprocessor.find(Transforming)
    components = dataset.preprocessor.find(Components)
    return TableAnswer(
        n=dataset.count if count is None else count,
        ids=None if rows is None else rows.ids,
        columns=column_readings(dataset.columns, transforming.by_name() if transforming else {}),
        kept_rows=None if rows is None else rows.kept,
        scaled=scaled,
        coded_columns=dataset.preprocessor.coded_names if names_columns else None,
        variance_kept=components.share_kept if components else None,
        warnings=[],
    ).sparse()
