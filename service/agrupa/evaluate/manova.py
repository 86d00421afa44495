"""One-way MANOVA, with the F approximations of R's summary.manova."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from agrupa.context import warn_undefined
from agrupa.kernels.jit import Matrix, Vector
from agrupa.kernels.linear_algebra import RANK_TOLERANCE, whitening
from agrupa.kernels.statistics.moments import Moments


@dataclass(frozen=True)
class Test:
    statistic: float
    f: float | None
    df1: float
    df2: float
    p_value: float | None


def _test(name: str, statistic: float, ratio: float, df1: float, df2: float) -> Test:
    if df2 <= 0:
        warn_undefined(f"manova.{name}.f", "there are too few rows for its approximation")
        return Test(statistic, None, df1, df2, None)
    f = ratio * df2 / df1
    return Test(statistic, f, df1, df2, float(special.fdtrc(df1, df2, f)))


def _tests(eigenvalues: Vector, p: int, q: int, df: int) -> dict[str, Test]:
    s, m, n = min(p, q), (abs(p - q) - 1) / 2, (df - p - 1) / 2
    values = eigenvalues[:s]
    t = ((p * p * q * q - 4) / (p * p + q * q - 5)) ** 0.5 if p * p + q * q > 5 else 1.0
    log_wilks, trace, largest = -np.log1p(values).sum(), float(values.sum()), float(values[0])
    pillai, unexplained = float((values / (1 + values)).sum()), float((1 / (1 + values)).sum())
    wilks_df = (df - (p - q + 1) / 2) * t - (p * q - 2) / 2
    tests = {
        "wilks": (float(np.exp(log_wilks)), float(np.expm1(-log_wilks / t)), p * q, wilks_df),
        "pillai": (pillai, pillai / unexplained, s * (2 * m + s + 1), s * (2 * n + s + 1)),
        "hotelling_lawley": (trace, trace / s, s * (2 * m + s + 1), 2 * (s * n + 1)),
        "roy": (largest, largest, max(p, q), df - max(p, q) + q),
    }
    return {name: _test(name, *parts) for name, parts in tests.items()}


@np.errstate(over="ignore")
def manova(moments: Moments, root: Matrix) -> dict[str, Test] | None:
    """Collinear and constant columns drop out. None if the groups differ where they have no spread."""
    sizes = moments.size[:, 0]
    k = int(np.count_nonzero(sizes))
    between = np.sqrt(moments.size) * moments.deviations()[2]
    whiten = whitening(root)
    # The part of the group differences that lies outside the directions with spread inside groups.
    outside = np.linalg.norm(between - between @ whiten @ (root @ whiten).T @ root, axis=0)
    scale = np.linalg.norm(between, axis=0) + np.linalg.norm(root, axis=0)
    if k < 2:
        warn_undefined("manova", "there is only one group")
    elif whiten.shape[1] < root.shape[1] and (outside > 100 * RANK_TOLERANCE * scale).any():
        reason = "a column, or a combination of columns, separates the groups perfectly"
        warn_undefined("manova", "there are too few rows" if sizes.sum() - k < root.shape[1] else reason)
    elif not whiten.size:
        warn_undefined("manova", "every column is constant")
    else:
        eigenvalues = np.minimum(np.linalg.svd(between @ whiten, compute_uv=False) ** 2, 1e300)
        return _tests(eigenvalues, whiten.shape[1], k - 1, int(sizes.sum()) - k)
    return None
