"""One-way MANOVA, with the F approximations of R's summary.manova."""

import numpy as np
from scipy import special

from agrupa.context import hold, reserve, warn_undefined
from agrupa.evaluate.groups import Groups, Values
from agrupa.kernels.jit import Indices, Matrix, Vector
from agrupa.kernels.linear_algebra import RANK_TOLERANCE, whitening, within_root
from agrupa.kernels.statistics.moments import Moments
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.scatter import merge_roots
from agrupa.schemas.quality import Manova, MultivariateTest

_FEWER_COLUMNS = "Use fewer columns, or leave `manova` out of `quality`."


def _test(name: str, statistic: float, ratio: float, df1: float, df2: float) -> MultivariateTest:
    """A statistic whose `ratio`, times df2 / df1, is about F-distributed."""
    f = p_value = None
    if df2 <= 0:
        warn_undefined(f"manova.{name}.f", "there are too few rows for its approximation")
    else:
        f = ratio * df2 / df1
        p_value = float(special.fdtrc(df1, df2, f))
    return MultivariateTest(statistic=statistic, f=f, df1=df1, df2=df2, p_value=p_value)


def _tests(eigenvalues: Vector, p: int, q: int, df: float) -> Manova:
    """The letters are R's: p columns, q degrees of freedom between the groups, and `df` within."""
    s = min(p, q)
    m = (abs(p - q) - 1) / 2
    n = (df - p - 1) / 2
    values = eigenvalues[:s]
    # Rao's approximation for Wilks's lambda.
    t = ((p * p * q * q - 4) / (p * p + q * q - 5)) ** 0.5 if p * p + q * q > 5 else 1.0
    wilks_df = (df - (p - q + 1) / 2) * t - (p * q - 2) / 2
    log_wilks = -np.log1p(values).sum()
    pillai = float((values / (1 + values)).sum())
    unexplained = float((1 / (1 + values)).sum())
    trace = float(values.sum())
    largest = float(values[0])
    return Manova(
        wilks=_test("wilks", float(np.exp(log_wilks)), float(np.expm1(-log_wilks / t)), p * q, wilks_df),
        pillai=_test("pillai", pillai, pillai / unexplained, s * (2 * m + s + 1), s * (2 * n + s + 1)),
        hotelling_lawley=_test("hotelling_lawley", trace, trace / s, s * (2 * m + s + 1), 2 * (s * n + 1)),
        roy=_test("roy", largest, largest, max(p, q), df - max(p, q) + q),
    )


@np.errstate(over="ignore")
def _from_root(moments: Moments, root: Matrix) -> Manova | None:
    """`root` is R with RᵀR the sums of squares and products within the groups."""
    sizes = moments.size[:, 0]
    k = int(np.count_nonzero(sizes))
    df = float(sizes.sum()) - k
    _, _, deviations = moments.deviations()
    between = np.sqrt(moments.size) * deviations
    whiten = whitening(root)
    # The part of the group differences that lies outside the directions with spread inside groups.
    outside = np.linalg.norm(between - between @ whiten @ (root @ whiten).T @ root, axis=0)
    scale = np.linalg.norm(between, axis=0) + np.linalg.norm(root, axis=0)
    if whiten.shape[1] < root.shape[1] and (outside > 100 * RANK_TOLERANCE * scale).any():
        reason = "a column, or a combination of columns, separates the groups perfectly"
        warn_undefined("manova", "there are too few rows" if df < root.shape[1] else reason)
        return None
    if not whiten.size:
        warn_undefined("manova", "every column is constant")
        return None
    # The cap keeps their sum finite.
    eigenvalues = np.minimum(np.linalg.svd(between @ whiten, compute_uv=False) ** 2, 1e300)
    return _tests(eigenvalues, whiten.shape[1], k - 1, df)


def manova(groups: Groups, values: Values, moments: Moments) -> Manova | None:
    """The four tests for two groups or more, on complete `values` with these `moments`.

    Collinear and constant columns drop out. None, with a warning, if the groups differ where they have no spread.
    """
    count = groups.dataset.count
    width = moments.size.shape[1]
    to_effective = groups.to_effective
    moments = moments.times(to_effective)
    if moments.size[:, 0].sum() <= groups.k or np.count_nonzero(moments.size[:, 0]) < 2:
        warn_undefined("manova", "there are too few rows")
        return None

    def root_of(batch: Batch, labels: Indices) -> Matrix:
        hold(costs.decomposition(len(batch), width, _FEWER_COLUMNS))
        return within_root(values(batch), labels, moments, batch.weights)

    root = groups.reduce(root_of, merge_roots, "manova")
    with reserve(costs.decomposition(min(count, width), width, _FEWER_COLUMNS)):
        return _from_root(moments, root * to_effective**0.5)
