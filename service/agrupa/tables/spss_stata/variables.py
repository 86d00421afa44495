"""A variable of an SPSS or Stata file: whether its codes are numbers or categories, and their labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from agrupa.schemas.table import ReadingOptions
from agrupa.tables.categories import Distinct, distinct_values, folded, truth
from agrupa.tables.cell_costs import admit_text
from agrupa.tables.cells import Parsed
from agrupa.tables.ids import could_be_id
from agrupa.tables.missing_codes import without_codes
from agrupa.tables.raw import Cells, StoredType, as_text, is_text
from agrupa.tables.table import Level

# SPSS itself takes a variable with this many values for a scale (its setting SCALEMIN).
_FEWEST_SCALE_VALUES = 24
# Categories repeat: they have at most this many values for each cell. It matters only in a short file.
_MOST_VALUES_PER_CELL = 0.75
# From this many rows on, labels that all differ name the rows. Fewer may differ by chance.
_FEWEST_NAMED_ROWS = 10


class Variable(NamedTuple):
    name: str
    # Numbers or text.
    codes: Cells
    labels: dict[Any, str]
    # SPSS's measurement level: nominal, ordinal or scale. Stata has none, so it is "unknown".
    measure: str


class Declared(NamedTuple):
    """What a request says of a column."""

    type: str | None = None
    levels: Sequence[Level] = ()
    missing_values: Sequence[Level] = ()


class Declarations:
    """What a request says of each column: in its `model`, which needs cells like those it saw, or its options."""

    def __init__(self, options: ReadingOptions) -> None:
        general = options.missing_values or []
        self._default = Declared(missing_values=general)
        self._by_name = {}
        if model := getattr(options, "model", None) or getattr(options, "previous", None):
            for column in model.columns:
                missing = [*(column.missing_values or ()), *general]
                self._by_name[folded(column.name)] = Declared(column.type, column.levels, missing)
        for spec in options.columns or ():
            missing = general if spec.missing_values is None else spec.missing_values
            self._by_name[folded(spec.name)] = Declared(spec.type, spec.levels or (), missing)
        if weight_name := getattr(options, "weight_column", None):
            self._by_name[folded(weight_name)] = self.of(weight_name)._replace(type="numeric")

    def of(self, name: str) -> Declared:
        """As everywhere, case and spacing in the name are forgiven."""
        return self._by_name.get(folded(name), self._default)


def _without_missing(variable: Variable, missing_values: Sequence[Level]) -> Variable:
    """Without the cells and labels that `missing_values` names, by code or by label."""
    if not missing_values:
        return variable
    named = set(map(folded, missing_values))
    missing = {code for code, label in variable.labels.items() if named & {folded(code), folded(label)}}
    return variable._replace(
        codes=without_codes(variable.codes, [*missing_values, *missing]),
        labels={code: label for code, label in variable.labels.items() if code not in missing},
    )


def _level_names(labels: dict[Any, str], found: list[Level]) -> dict[Any, str]:
    """In the order of the codes, each one's label, or else itself. Codes that share a label are kept apart."""
    names = {code: labels.get(code) or as_text(code) for code in sorted({*labels, *found})}
    uses = Counter(names.values())
    return {code: name if uses[name] == 1 else f"{name} ({as_text(code)})" for code, name in names.items()}


def _is_scale_with_anchors(labels: dict[Any, str], unlabelled: list[Any]) -> bool:
    """As in 1 "Never", 2, 3 "Sometimes", 4, 5 "Always": only some points of the scale have labels."""
    lowest = min(labels)
    if isinstance(lowest, str):
        return False
    return lowest + 1 not in labels and any(lowest < code < max(labels) for code in unlabelled)


def _labels_are_levels(variable: Variable, found: list[Level]) -> bool:
    """Not if they only mark a few of its numbers, such as 0 "None" or 99 "99 or more"."""
    unlabelled = [code for code in found if code not in variable.labels]
    return 2 * len(unlabelled) < len(found) and not _is_scale_with_anchors(variable.labels, unlabelled)


def _wants_labels(variable: Variable, found: list[Level], declared: Declared) -> bool:
    if declared.levels:
        words = {folded(level) for level in declared.levels if isinstance(level, str)}
        names = _level_names(variable.labels, [])
        return not words.isdisjoint(map(folded, names.values()))
    if declared.type:
        return declared.type != "numeric"
    is_quantity = variable.measure == "scale" and not is_text(variable.codes)
    return not is_quantity and _labels_are_levels(variable, found)


def _stored_type(names: dict[Any, str], distinct: Distinct, is_ordinal: bool) -> StoredType | None:
    """None leaves it to the labels themselves, which then make a binary column or an id."""
    found = set(distinct.values)
    if len(names) == 2 and set(map(truth, names.values())) == {False, True}:
        return None
    if is_ordinal:
        # A point of the scale that nobody chose still lies between its neighbours.
        return StoredType("ordinal", list(names.values()))
    if len(found) == len(distinct.codes) >= _FEWEST_NAMED_ROWS:
        return None
    return StoredType("nominal", [name for code, name in names.items() if code in found])


def _as_labels(distinct: Distinct, names: dict[Any, str]) -> Cells:
    texts = [names[code] for code in distinct.values]
    admit_text(int(np.nansum(distinct.mapped([len(text.encode()) for text in texts]))))
    return pa.array(texts, pa.string()).take(pa.array(distinct.codes, mask=distinct.codes < 0))


def _unlabelled_type(variable: Variable) -> StoredType | None:
    """SPSS calls a new variable nominal, so its measure counts only for a few whole numbers that repeat."""
    codes = variable.codes
    if is_text(codes) or variable.measure not in ("nominal", "ordinal"):
        return None
    present = codes[~np.isnan(codes)]
    count = len(np.unique(present))
    # Two numbers are as far apart as two categories.
    is_few = 2 < count < _FEWEST_SCALE_VALUES and count <= _MOST_VALUES_PER_CELL * len(present)
    parsed = Parsed(variable.name, codes, codes)
    if not is_few or not parsed.is_whole or could_be_id(parsed):
        return None
    return StoredType("ordinal" if variable.measure == "ordinal" else "nominal")


def read_variable(variable: Variable, declared: Declared) -> tuple[Cells, StoredType | None]:
    """A variable's cells, which are its codes or their labels, and its type, if the file settles that."""
    if not variable.labels:
        return variable.codes, None if declared.type or declared.levels else _unlabelled_type(variable)
    variable = _without_missing(variable, declared.missing_values)
    distinct = distinct_values(variable.codes)
    if not _wants_labels(variable, distinct.values, declared):
        return variable.codes, None
    names = _level_names(variable.labels, distinct.values)
    is_ordinal = (declared.type or variable.measure) == "ordinal"
    return _as_labels(distinct, names), _stored_type(names, distinct, is_ordinal)
