"""Quality figures, which the clustering endpoints and /validate share."""

from typing import Literal

from agrupa.schemas.base import Answer, Array
from agrupa.schemas.measure import MeasureOptions
from agrupa.schemas.table import Label

Figure = Literal["silhouette", "cophenetic", "dunn", "calinski_harabasz", "davies_bouldin", "manova"]


class QualityOptions(MeasureOptions):
    quality: list[Figure] | None = None
    """Exactly which figures to compute. Left out: on /validate all that apply; elsewhere silhouette and
    cophenetic, up to 5,000 rows."""


class Silhouette(Answer):
    mean: float
    by_cluster: Array[float | None]
    values: Array[float | None] | None = None
    """By input row; 0 in a cluster of one."""
    neighbors: Array[Label] | None = None
    """Each row's nearest other cluster."""
    standard_error: float | None = None
    """For a `source`, whose mean is that of a sample."""
    sample_size: int | None = None
    """Where the widths go by a sample: its rows."""


class MultivariateTest(Answer):
    statistic: float
    f: float | None
    df1: float
    df2: float
    p_value: float | None


class Manova(Answer):
    """As R's summary.manova. On the variables that were clustered, p-values prove nothing."""

    wilks: MultivariateTest
    pillai: MultivariateTest
    hotelling_lawley: MultivariateTest
    roy: MultivariateTest


class Quality(Answer):
    silhouette: Silhouette | None
    cophenetic_correlation: float | None = None
    dunn: float | None = None
    """The smallest distance between clusters over the largest within one."""
    calinski_harabasz: float | None = None
    davies_bouldin: float | None = None
    manova: Manova | None = None
