"""Merged cells in a sheet, whose value is stored only at their top left."""

from typing import Any, NamedTuple

from agrupa.errors import UnreadableError
from agrupa.tables.cell_costs import admit_text


class Merge(NamedTuple):
    """The indices of a merged range's rows and columns."""

    rows: range
    columns: range


def merges_of(sheet: Any) -> list[Merge]:
    """The merged ranges of a calamine sheet, cut to the rectangle of its values and counted from its corner."""
    first_row, first_column = sheet.start or (0, 0)
    merges = [
        Merge(
            range(top - first_row, min(bottom + 1 - first_row, sheet.height)),
            range(left - first_column, min(right + 1 - first_column, sheet.width)),
        )
        for (top, left), (bottom, right) in sheet.merged_cell_ranges
        if top >= first_row and left >= first_column
    ]
    if sum(len(rows) * len(columns) for rows, columns in merges) > sheet.height * sheet.width:
        raise UnreadableError("The sheet is damaged: its merged cells overlap.")
    return [merge for merge in merges if merge.rows and merge.columns]


def fill_merges(rows: list[list[Any]], top: int, merges: list[Merge]) -> None:
    """Give every cell of a merged range its value, in the table's body, which is `rows` from `top` on.

    A row or a column with nothing of its own in it stays empty: merging only made its neighbour taller or wider.
    """
    in_body = [merge for merge in merges if merge.rows.start >= top]
    if not in_body:
        return
    value_counts = [len(row) - row.count("") for row in rows]
    with_header = rows[max(top - 1, 0) :]
    is_used = [column.count("") < len(column) for column in zip(*with_header, strict=True)]
    left_edge = is_used.index(True)
    text_size = 0
    for merged_rows, merged_columns in in_body:
        value = rows[merged_rows.start][merged_columns.start]
        is_lone_text = isinstance(value, str) and value_counts[merged_rows.start] == 1
        is_note = is_lone_text and merged_columns.start == left_edge and len(merged_columns) > 1
        if is_note or value == "":
            continue
        own_rows = [rows[index] for index in merged_rows if value_counts[index]]
        own_columns = [index for index in merged_columns if is_used[index]]
        text_size += len(str(value).encode()) * len(own_rows) * len(own_columns)
        for row in own_rows:
            for index in own_columns:
                row[index] = value
    # So far the cells share their text. Columns will copy it.
    admit_text(text_size)
