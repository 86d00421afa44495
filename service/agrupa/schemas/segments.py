"""What responses say of segments in use: changes since the last fit, drift, and rules."""

from typing import Literal

from agrupa.schemas.base import Answer, Array
from agrupa.schemas.table import Label

DriftLevel = Literal["none", "moderate", "large"]


class Changes(Answer):
    previous_labels: Array[int | None] | None
    """The cluster that the `previous` model gives each row. Null for a `source`."""
    previous_clusters: Array[int]
    table: Array[list[int]]
    """The rows of each previous cluster (down) that are now in each cluster (across)."""
    moved: int
    """How many rows are in another cluster than the previous model gives them."""
    moved_share: float
    new: list[int]
    """The clusters that follow no previous one."""
    split: list[int]
    """The previous clusters that a new one was mostly taken from."""
    gone: list[int]
    """The previous clusters that none follows."""


class ShareDrift(Answer):
    cluster: int
    expected: float
    """Its share of the training rows."""
    observed: float


class ColumnDrift(Answer):
    name: str
    level: DriftLevel
    psi: float
    """The population stability index, less what chance alone gives. From 0.1 is moderate, and from 0.25 large."""
    expected_mean: float | None = None
    observed_mean: float | None = None


class Drift(Answer):
    level: DriftLevel
    """The highest of the columns', the shares' and the distances'."""
    shares: list[ShareDrift]
    unusual_share: float
    columns: list[ColumnDrift]
    """The columns that have drifted: up to twenty, most first."""


class Condition(Answer):
    column: str
    above: float | None = None
    at_most: float | None = None
    levels: list[Label] | None = None
    """The cell is one of these."""
    or_missing: bool
    """Whether a missing cell meets it too."""


class ClusterRules(Answer):
    cluster: int
    name: str | None = None
    text: str
    any_of: list[list[Condition]]
    """A row meets the rules if it meets all the conditions in one of these lists."""
    coverage: float
    """The share of the cluster's rows that meet them."""
    precision: float | None
    """The share of the rows that meet them which are in the cluster."""


class Rules(Answer):
    fidelity: float
    """The share of all rows that the rules label as the clustering does."""
    by_cluster: list[ClusterRules]
