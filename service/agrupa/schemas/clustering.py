"""What the clustering endpoints share."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, WithJsonSchema

from agrupa.schemas.base import Answer, Array
from agrupa.schemas.measure import MeasureUsed
from agrupa.schemas.model import Model, Name
from agrupa.schemas.quality import Quality, QualityOptions
from agrupa.schemas.segments import Changes, Rules
from agrupa.schemas.table import Label, TableAnswer

ClusterCount = Annotated[int, Field(ge=1, lt=2**31)]
# Client generators mishandle a `const` inside a union.
Auto = Annotated[Literal["auto"], WithJsonSchema({"type": "string", "enum": ["auto"]})]
Structure = Literal["strong", "moderate", "weak", "none"]
Extra = Literal["scaled", "stability", "profiles", "rules", "table"]


class ClusteringOptions(QualityOptions):
    k: ClusterCount | Auto | None = None
    """The number of clusters. `auto` chooses it, and gives 1 if the table has no groups."""
    k_range: list[ClusterCount] | None = Field(default=None, min_length=2, max_length=2)
    """[low, high] for `auto`; at most 100. By default the search goes on while more clusters help."""
    screen_categories: bool = True
    """With `auto`, and on /analyze: set aside categories that are related to no other column."""
    names: list[Name | None] | None = None
    """A name for each cluster, in order. The model keeps them, and results repeat them."""
    previous: Model | None = None
    """An earlier `model`. The fit reuses its method, k and columns unless told otherwise, starts from it, and keeps
    its numbers and names."""
    include: Sequence[str] = []
    """Each method lists its own."""


class SweepEntry(Answer):
    k: int
    wcss: float
    silhouette: float | None
    calinski_harabasz: float | None
    davies_bouldin: float | None
    gap: float | None
    """How much lower the log WCSS of k-means is than in reference data with no groups."""
    gap_se: float | None
    height: float | None = None
    """Trees: the height of the merge that would leave one cluster fewer."""


class Selection(Answer):
    k: int
    structure: Structure
    """`strong` and `moderate` clusters have a valley between them. `weak` ones overlap, in a table that is lumpier
    than reference data with no groups."""
    reason: str
    elbow_k: int | None
    working_k: int | None
    """With structure `none`: a number of convenient segments, to give as `k`."""
    jump_k: int | None = None
    """Trees: the k at the largest jump in merge height."""
    rows_scored: int
    sweep: list[SweepEntry]


class Stability(Answer):
    by_cluster: Array[float | None]
    """Mean Jaccard similarity under resampling. Below 0.6 a cluster is not to be trusted; above 0.85 it is firm."""
    mean: float
    resamples: int


class NumericProfile(Answer):
    name: str
    mean: float | None
    median: float | None
    overall_mean: float | None
    overall_median: float | None
    effect: float | None
    """The cluster's mean less the overall one, in overall SDs."""


class LevelShare(Answer):
    level: Label
    share: float | None
    overall_share: float | None


class CategoricalProfile(Answer):
    name: str
    levels: list[LevelShare]
    scale: str | None = None
    """For an ordinal column: the numbers that its levels count as, in `mean`, `overall_mean` and `effect`."""
    mean: float | None = None
    overall_mean: float | None = None
    effect: float | None = None


class Trait(Answer):
    column: str
    level: Label
    effect: float
    text: str


class Profile(Answer):
    cluster: int
    name: str | None = None
    size: int
    share: float
    description: str
    distinctive: list[Trait]
    """What most sets the cluster apart, strongest first."""
    typical_row: int | None
    typical_id: Label
    numeric: list[NumericProfile]
    categorical: list[CategoricalProfile]


class Clusters(Answer):
    labels: Array[int | None] | None
    """By input row, from 0 in order of first appearance or as `previous` numbers them; null for a dropped row."""
    k: int | None
    clusters: Array[int] | None = None
    """With `previous`: the clusters' numbers, which may have gaps. Lists by cluster are in this order."""
    names: list[str | None] | None = None
    sizes: Array[int] | None
    weighted_sizes: Array[float] | None = None
    """With row weights: each cluster's total."""
    noise: int | None = None
    """For a method that leaves rows in no cluster: how many. Their label is −1."""
    certainty: Array[float | None] | None = None
    """For a method that gives probabilities: each row's highest."""
    selection: Selection | None = None
    stability: Stability | None = None
    profiles: list[Profile] | None = None
    rules: Rules | None = None
    changes: Changes | None = None
    model: Model | None = None
    """For /assign. There is none for precomputed distances."""


class ClusteringResponse(Clusters, Quality, MeasureUsed, TableAnswer):
    pass
