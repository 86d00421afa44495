"""Where to measure a column from, so that one far value does not round the others to the same number."""

import numpy as np

from agrupa.context import reserve
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.statistics.moments import Moments
from agrupa.prepare import costs
from agrupa.tables.rows import Rows

# The rows that stand for a table: the first few dozen, and then ever fewer, which makes 100 of a million. They
# go by number, so they are the same however a source is split.
_PROBED_ROWS = np.unique(np.geomspace(1, 2**40, 250).astype(np.int64)) - 1
# Subtracting a centre this many times as far off as two values are apart leaves their gap under ten digits.
_TOO_FAR = 2**20


def probe_of(values: Matrix, rows: Rows) -> Matrix:
    """Those of a batch's values that are in the rows which stand for the table."""
    start, stop = _PROBED_ROWS.searchsorted([rows.first, rows.first + rows.sent])
    places = _PROBED_ROWS[start:stop] - rows.first
    return values[places] if rows.kept is None else values[np.isin(rows.kept, places)]


def merge_probes(first: Matrix, second: Matrix) -> Matrix:
    """The probe of two batches together."""
    return np.vstack([first, second])


def nearest_to_zero(moments: Moments) -> Vector:
    """The point of each column's range that is nearest to 0. Measured from there, no value grows."""
    return np.where(moments.size > 0, np.clip(0, moments.low, moments.high), 0)


def harmless_centre(usual: Vector, probe: Matrix, moments: Moments) -> Vector:
    """For each column the `usual` centre, unless it would blur half the gaps between the probe's values.

    Its place is then taken by the point nearest to 0, or by the probe's median if that blurs fewer.
    """
    with reserve(costs.copies(5, *probe.shape)):
        ordered = np.sort(probe, axis=0)
        gaps = np.diff(ordered, axis=0)
        is_gap = gaps > 0

        def blurred(centre: Vector) -> Vector:
            return np.asarray((is_gap & (np.abs(ordered[1:] - centre) > _TOO_FAR * gaps)).sum(axis=0))

        is_harmful = 2 * blurred(usual) >= np.maximum(is_gap.sum(axis=0), 1)
        if not is_harmful.any():
            return usual
        # Missing cells sort last.
        middle = np.count_nonzero(~np.isnan(ordered), axis=0) // 2
        median = ordered[middle, np.arange(len(middle))]
        near_zero = nearest_to_zero(moments)
        return np.where(is_harmful, np.where(blurred(median) < blurred(near_zero), median, near_zero), usual)
