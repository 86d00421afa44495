"""What /analyze notices about columns before it clusters them. It acts where it is sure, and warns either way."""

import re
from collections.abc import Callable, Collection

import numpy as np

from agrupa.context import warn
from agrupa.errors import listed
from agrupa.kernels.jit import Vector
from agrupa.prepare.rating_words import in_rating_order
from agrupa.prepare.redundancy import bands, dummy_sets
from agrupa.tables.categories import BLANK, distinct_values, sorted_levels
from agrupa.tables.table import Column

# The codes of SPSS's and Stata's users: nines, which may end in 7 or 8 for "refused" and "don't know".
_NINES = [10**digits - end for digits in range(2, 10) for end in (1, 2, 3)]
_MISSING_CODES = {*_NINES, *(-nines for nines in _NINES), -9, -8, -7, -77, -88, -888, 888, 8888}
# A negative that is near the other values may be one of them, unless it comes this many times.
_FEWEST_NEAR_CODES = 3
# A tick box is left blank by at least this share of the rows, and never comes alone.
_FEWEST_BLANKS = 0.02
# A shorter run of consecutive numbers may well be a measurement.
_FEWEST_COUNTED_ROWS = 10
# Values this close, relatively, differ by a few roundings of a float64; or of a float32, if they are very few.
_DOUBLE_ROUNDING = 4e-15
_SINGLE_ROUNDING = 5e-7
_MOST_ROUNDED_VALUES = 4
# What is left where a difference should have been 0.
_RESIDUE = 1e-12
# Whole numbers with more values than this, or that seldom repeat, are no category's codes.
_MOST_CODES = 1_000
_ROWS_PER_CODE = 3
# Survey weights are usually scaled to a mean of 1.
_NEAR_ONE = 0.02


def _word(*words: str) -> re.Pattern[str]:
    return re.compile(rf"(?i)(^|[\W_])({'|'.join(words)})([\W_]|$)")


_SURELY_CODES = _word("code", "codes", "cod", "c[oó]digo", "zip", "zipcode", "postcode", "cep", "category")
_MAYBE_CODES = _word(
    "region", "channel", "type", "group", "class", "status", "state", "country", "segment", "brand", "branch",
    "department", "occupation", "race", "ethnicity", "marital", "religion",
)  # fmt: skip
_SURELY_WEIGHTS = _word(
    r"(survey|sample|sampling|design|person|case|final|post|pop)[\W_]?(weight|wt|wgt)s?",
    "[pfdh]weight", "fnlwgt", "wgt", "pspwght", "wtss(all)?", r"wt(mec|int)\w*", "perwt", "hhwt",
)  # fmt: skip
_MAYBE_WEIGHTS = _word("weights?", "wt", "w", "peso", "gewicht", "poids")
_LATITUDE = _word("lat", "latitude")
_LONGITUDE = _word("lon", "lng", "long", "longitude")


def _known(column: Column) -> Vector:
    return column.values[~np.isnan(column.values)]


def _are_whole(values: Vector) -> bool:
    return bool((values == np.rint(values)).all())


def _missing_codes(column: Column) -> list[int]:
    """The usual codes that lie farther from the other values than those do from each other, or below a 0."""
    if _MISSING_CODES.isdisjoint((np.fmin.reduce(column.values), np.fmax.reduce(column.values))):
        return []
    values = _known(column)
    is_code = np.isin(values, list(_MISSING_CODES))
    others = values[~is_code]
    if len(others) < len(values) / 4 or others.min() == others.max():
        return []
    low = others.min()
    high = others.max()
    codes, counts = np.unique(values[is_code], return_counts=True)
    is_far = np.maximum(low - codes, codes - high) > high - low
    is_the_only_negative = (codes < 0) & (low >= 0) & (counts >= _FEWEST_NEAR_CODES)
    return [int(code) for code in codes[is_far | is_the_only_negative]]


def with_missing_codes(columns: list[Column]) -> list[Column]:
    """Those of the columns that hold a usual code for a missing cell, with those cells empty."""
    changed = []
    for column in columns:
        is_plain = column.type == "numeric" and column.part_of is None and not column.missing_values
        if is_plain and (codes := _missing_codes(column)):
            values = np.where(np.isin(column.values, codes), np.nan, column.values)
            changed.append(column._replace(values=values, missing_values=codes))
    return changed


def _read_without_codes(columns: list[Column]) -> list[Column]:
    changed = with_missing_codes(columns)
    if changed:
        codes = sorted({int(code) for column in changed for code in column.missing_values})
        warn(
            "missing_code",
            f"{', '.join(map(str, codes))} was read as a missing cell in {listed([c.name for c in changed])}. "
            "If it is a value, set `missing_values` to [].",
        )
    return changed


def _as_tick_box(column: Column) -> Column | None:
    if not column.is_categorical and np.fmax.reduce(column.values) != 1:
        return None
    ticks = _known(column)
    if not 0 < len(ticks) <= (1 - _FEWEST_BLANKS) * len(column.values) or ticks.min() < ticks.max():
        return None
    label = column.levels[int(ticks[0])] if column.is_categorical else 1
    return column._replace(type="binary", values=1.0 - np.isnan(column.values), levels=[BLANK, label])


def _tick_boxes(columns: list[Column]) -> list[Column]:
    boxes = [box for column in columns if (box := _as_tick_box(column))]
    if len(boxes) < 2:
        return []
    warn(
        "tick_boxes",
        f"These hold one label or a blank, so a blank was read as not ticked: {listed([c.name for c in boxes])}. "
        "If it is a missing cell, declare their `type` in `columns`.",
    )
    return boxes


def _ratings(columns: list[Column]) -> list[Column]:
    changed = []
    for column in columns:
        if column.type == "nominal" and (levels := in_rating_order(column.levels)):
            positions = np.array([*map(levels.index, column.levels), np.nan])
            values = positions[np.nan_to_num(column.values, nan=-1).astype(np.int64)]
            changed.append(column._replace(type="ordinal", values=values, levels=levels))
    if changed:
        warn(
            "ratings_ordered",
            f"These hold the words of a rating scale, so they were read as ordinal: {listed([c.name for c in changed])}"
            ". If their order means nothing, declare them nominal in `columns`.",
        )
    return changed


def _could_be_codes(column: Column) -> bool:
    values = _known(column)
    most = min(_MOST_CODES, len(values) / _ROWS_PER_CODE)
    return _are_whole(values) and 2 < len(np.unique(values)) <= most


def _coded_categories(columns: list[Column]) -> list[Column]:
    numeric = [column for column in columns if column.type == "numeric"]
    sure = [column for column in numeric if _SURELY_CODES.search(column.name) and _could_be_codes(column)]
    names = [column.name for column in sure]
    if names:
        warn(
            "category_codes",
            f"These hold codes, so they were read as categories: {listed(names)}. If they are quantities, declare "
            "them numeric in `columns`.",
        )
    maybe = [
        c.name for c in numeric if c.name not in names and _MAYBE_CODES.search(c.name) and _could_be_codes(c)
    ]
    if maybe:
        warn(
            "possible_codes",
            f"These were read as quantities, but may hold codes: {listed(maybe)}. If so, declare them nominal in "
            "`columns`.",
        )
    changed = []
    for column in sure:
        values, levels = sorted_levels(distinct_values(column.values))
        changed.append(column._replace(type="nominal", values=values, levels=levels))
    return changed


def _counts_rows(column: Column) -> bool:
    """Whether it holds each of a run of whole numbers once, in any order."""
    values = column.values
    if len(values) < _FEWEST_COUNTED_ROWS or np.ptp(values) != len(values) - 1:
        return False
    return _are_whole(values) and len(np.unique(values)) == len(values)


def _is_constant_but_for_rounding(column: Column) -> bool:
    values = _known(column)
    if not len(values) or not (extent := np.ptp(values)):
        return False
    size = np.abs(values).max()
    if extent > max(_SINGLE_ROUNDING * size, _RESIDUE) or _are_whole(values):
        return False
    is_nearly_one_value = len(np.unique(values)) <= min(_MOST_ROUNDED_VALUES, len(values) / 4)
    return bool(extent <= _DOUBLE_ROUNDING * size or is_nearly_one_value)


def _holds_weights(column: Column) -> bool:
    is_sure = _SURELY_WEIGHTS.search(column.name)
    if not (is_sure or _MAYBE_WEIGHTS.search(column.name)) or not len(values := _known(column)):
        return False
    return bool(values.min() >= 0 and (is_sure or abs(values.mean() - 1) < _NEAR_ONE))


_IDLE: list[tuple[Callable[[Column], bool], str, str]] = [
    (_counts_rows, "columns_set_aside", "These only count the rows, so they were not clustered: {}."),
    (
        _is_constant_but_for_rounding,
        "constant_column",
        "These are constant but for rounding, so they were not clustered: {}.",
    ),
    (
        _holds_weights,
        "possible_weights",
        "These look like row weights, so they were not clustered: {}. To weigh the rows, set `weight_column`.",
    ),
]


def _idle(columns: list[Column]) -> dict[str, tuple[str, str]]:
    """By name, the columns that say nothing about the rows themselves, each with its warning."""
    found: dict[str, tuple[str, str]] = {}
    for test, code, message in _IDLE:
        names = [column.name for column in columns if column.type == "numeric" and test(column)]
        found |= dict.fromkeys(names, (code, message.format(listed(names))))
    for name, number in bands(columns).items():
        found[name] = (
            "columns_set_aside",
            f"'{name}' only cuts '{number}' into bands, so it was not clustered.",
        )
    return found


def _warn_of_places(columns: list[Column]) -> None:
    def named(pattern: re.Pattern[str], most_degrees: int) -> list[str]:
        numeric = [c for c in columns if c.type == "numeric" and pattern.search(c.name)]
        return [column.name for column in numeric if (np.abs(_known(column)) <= most_degrees).all()]

    if (latitudes := named(_LATITUDE, 90)) and (longitudes := named(_LONGITUDE, 360)):
        warn(
            "possible_coordinates",
            f"'{latitudes[0]}' and '{longitudes[0]}' look like coordinates, and were taken as plain numbers. To "
            "cluster places by their distance, name just those two in `features` and set `metric` to haversine.",
        )


def noticed(
    features: list[Column], declared: Collection[str], are_named: bool, finds_codes: bool, metric: str
) -> dict[str, Column]:
    """The features that change, by name.

    Those in `declared` keep their type. They also stay features, and so do all if they `are_named`.
    """
    plain = {column.name: column for column in features if column.part_of is None and len(column.values)}
    changed: dict[str, Column] = {}

    def take_in(columns: list[Column]) -> None:
        changed.update((column.name, column) for column in columns)
        plain.update(changed)

    def undeclared() -> list[Column]:
        return [column for column in plain.values() if column.name not in declared]

    if finds_codes:
        take_in(_read_without_codes(list(plain.values())))
    take_in(_tick_boxes(undeclared()))
    take_in(_ratings(undeclared()))
    if metric in ("auto", "gower"):
        take_in(_coded_categories(undeclared()))
    idle = {} if are_named else {n: w for n, w in _idle(list(plain.values())).items() if n not in declared}
    if len(idle) < len(features):
        for code, message in idle.values():
            warn(code, f"{message} To keep a column, name it in `features`.")
        take_in([plain[name]._replace(role="describe") for name in idle])
    for run in dummy_sets([column for column in plain.values() if column.role == "feature"]):
        warn("dummy_set", f"These are dummies, and count as one category: {listed([c.name for c in run])}.")
    if metric != "haversine":
        _warn_of_places(list(plain.values()))
    return changed
