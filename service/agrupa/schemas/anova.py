from typing import Literal

from pydantic import Field

from agrupa.schemas.base import Answer, Array
from agrupa.schemas.quality import Manova
from agrupa.schemas.table import Label, TableAnswer, TableOptions
from agrupa.schemas.validate import LabelOptions


class AnovaRequest(LabelOptions, TableOptions):
    alpha: float = Field(default=0.05, ge=1e-9, lt=1)
    include: list[Literal["scaled", "pairwise"]] = []
    """`pairwise` adds Tukey's comparisons."""


class Welch(Answer):
    f: float | None
    df1: int
    df2: float | None
    p_value: float | None


class KruskalWallis(Answer):
    h: float | None
    df: int
    p_value: float | None


class Comparison(Answer):
    groups: list[Label]
    difference: float | None
    """The second group's mean less the first's: of `means` or, under a transform, of `transformed_means`."""
    low: float | None
    high: float | None
    p_value: float | None


class Variable(Answer):
    name: str
    f: float | None
    """Null for a constant column, and for one that separates the groups perfectly."""
    p_value: float | None
    """If the groups were clustered on this variable, p only ranks it: even noise, once split, is significant."""
    p_adjusted: float | None = None
    """For the false discovery rate over all the tested columns (Benjamini and Hochberg): R's `p.adjust(p, "BH")`."""
    df_between: int
    df_within: int | float
    """With row weights, it goes by the `effective_size`."""
    ss_between: float
    """Sums of squares and mean squares are of the values after `transform` and `scale`."""
    ss_within: float
    ms_between: float | None
    ms_within: float | None
    eta_squared: float | None
    significant: bool
    rank: int
    means: Array[float | None]
    """By group, in original units."""
    transformed_means: Array[float | None] | None = None
    """If the column has a transform: the means of its transformed values, unscaled. The tests compare these."""
    welch: Welch
    kruskal_wallis: KruskalWallis | None
    pairwise: list[Comparison] | None = None


class Categorical(Answer):
    name: str
    chi_square: float | None
    df: int
    p_value: float | None
    """With no continuity correction. If the groups were clustered on this variable, p only ranks it."""
    p_adjusted: float | None = None
    cramers_v: float | None
    significant: bool
    levels: list[Label]
    residuals: Array[list[float | None]] | None
    """Pearson's, by group (down) and level (across): the count less the expected one, over the root of that."""
    adjusted_residuals: Array[list[float | None]] | None
    """Over their standard errors: R's `stdres`, and SPSS's. Beyond ±2, a cell stands out."""


class AnovaTables(Answer):
    groups: Array[Label]
    """The distinct labels, sorted. Lists by group are in this order."""
    sizes: Array[int]
    variables: list[Variable]
    most_discriminant: str | None
    categorical: list[Categorical]
    manova: Manova | None
    weighted_sizes: Array[float] | None = None
    effective_size: float | None = None
    """With row weights: the number of rows that the tests go by, (Σw)² / Σw²."""


class AnovaResponse(AnovaTables, TableAnswer):
    pass
