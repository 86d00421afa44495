"""Dates in SPSS and Stata files: numbers that only their display format marks as dates."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from agrupa.context import warn
from agrupa.kernels.jit import Vector

_SPSS_ORIGIN = np.datetime64("1582-10-14")
_STATA_ORIGIN = np.datetime64("1960")
# Stata's year has this many weeks, and the last takes the spare days.
_WEEKS = 52
_DAYS_PER_WEEK = 7
# What Python can show as a date. Both programs end their calendars there too.
_LAST_DAY = np.datetime64("9999-12-31")
_FIRST_DAY = np.datetime64("0001-01-01")


def _after(origin: Any, counts: Vector, unit: str) -> Any:
    return origin + np.floor(counts).astype(f"timedelta64[{unit}]")


def _from_spss_seconds(seconds: Vector) -> Any:
    return _after(_SPSS_ORIGIN, np.rint(1000 * seconds), "ms")


def _from_stata_weeks(weeks: Vector) -> Any:
    years, weeks = np.divmod(weeks, _WEEKS)
    return _after(_after(_STATA_ORIGIN, years, "Y"), _DAYS_PER_WEEK * weeks, "D")


def _as_days(moments: Any) -> Any:
    return moments.astype("datetime64[D]")


# By how the format begins. SPSS's times and durations stay seconds, and Stata's years stay numbers.
_CONVERSIONS: dict[str, Callable[[Vector], Any]] = {
    r"DATETIME|YMDHMS": _from_spss_seconds,
    r"[AEJS]?DATE|QYR|MOYR|WKYR": lambda seconds: _as_days(_from_spss_seconds(seconds)),
    r"%-?t[cC]": lambda milliseconds: _after(_STATA_ORIGIN, milliseconds, "ms"),
    r"%-?t?d": lambda days: _after(_STATA_ORIGIN, days, "D"),
    r"%-?tw": _from_stata_weeks,
    r"%-?tm": lambda months: _as_days(_after(_STATA_ORIGIN, months, "M")),
    r"%-?tq": lambda quarters: _as_days(_after(_STATA_ORIGIN, 3 * quarters, "M")),
    r"%-?th": lambda halves: _as_days(_after(_STATA_ORIGIN, 6 * halves, "M")),
}


def as_dates(name: str, numbers: Vector, display_format: str) -> Any:
    """An Arrow array of dates or timestamps, or None unless the format is one for them."""
    convert = next((own for start, own in _CONVERSIONS.items() if re.match(start, display_format)), None)
    if convert is None:
        return None
    # NaN becomes NaT, which Arrow takes for null.
    with np.errstate(all="ignore"):
        moments = convert(numbers)
    days = _as_days(moments)
    is_date = (days >= _FIRST_DAY) & (days <= _LAST_DAY)
    if (~is_date & ~np.isnan(numbers)).any():
        warn(
            "read_as_missing", f"In column '{name}', dates outside the years 1 to 9999 were read as missing."
        )
    return pa.array(np.where(is_date, moments, np.datetime64("NaT")))
