"""What a file says of its columns, set beside what the caller says."""

from collections.abc import Collection, Mapping

from agrupa.errors import TableError
from agrupa.schemas.table import ColumnSpec
from agrupa.tables.raw import RawTable, StoredType


def by_name(raw: RawTable, names: list[str]) -> dict[str, StoredType]:
    """The table's stored types, by the names of their columns."""
    return {names[place]: stored for place, stored in raw.stored_types.items()}


def named(stored: Mapping[str, StoredType], *kinds: str) -> list[str]:
    """The columns of some kinds."""
    return [name for name, own in stored.items() if own.kind in kinds]


def with_stored_type(name: str, spec: ColumnSpec | None, stored: StoredType | None) -> ColumnSpec | None:
    """The caller's declaration of a column, completed by the file's."""
    if stored and stored.kind == "index" and stored.levels is not None:
        # Categories that seemed to name the rows, and that the options have given another use.
        stored = StoredType("ordinal" if stored.levels else "nominal", stored.levels)
    if stored is None or stored.kind not in ("nominal", "ordinal"):
        return spec
    spec = spec or ColumnSpec(name=name)
    if spec.type not in (None, "nominal", "ordinal"):
        return spec
    levels = spec.levels or list(stored.levels or ()) or None
    return spec.model_copy(update={"type": spec.type or stored.kind, "levels": levels})


def refuse_opaque(stored: Mapping[str, StoredType], needed: Collection[str | None]) -> None:
    """Refuse a column that the options give a use, and that holds nothing to use."""
    for name in named(stored, "opaque"):
        if name in needed:
            raise TableError(
                f"Column '{name}' holds neither numbers, text, booleans, dates nor lists of numbers. Leave it "
                "out, or send its fields as columns of their own.",
                column=name,
            )
