"""The options that choose a measure."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agrupa.schemas.base import Answer
from agrupa.schemas.table import Number, TableOptions

MetricName = Literal[
    "euclidean",
    "sqeuclidean",
    "mean_euclidean",
    "weighted_euclidean",
    "mahalanobis",
    "minkowski",
    "manhattan",
    "chebyshev",
    "canberra",
    "correlation",
    "spearman",
    "cosine",
    "braycurtis",
    "haversine",
    "simple_matching",
    "russell_rao",
    "jaccard",
    "dice",
    "rogers_tanimoto",
    "sokal_sneath",
    "ochiai",
    "hamming",
    "gower",
]
Linkage = Literal[
    "single", "complete", "average", "weighted", "centroid", "median", "ward", "divisive", "genie"
]
Encoding = Literal["onehot", "dummy"]
Power = Annotated[float, Field(ge=1, le=1e6)]

SPELLINGS = {
    "cityblock": "manhattan",
    "l1": "manhattan",
    "l2": "euclidean",
    "maximum": "chebyshev",
    "chebychev": "chebyshev",
    "bray_curtis": "braycurtis",
    "matching": "simple_matching",
    "russellrao": "russell_rao",
    "rogerstanimoto": "rogers_tanimoto",
    "sokalsneath": "sokal_sneath",
}


def _respell(name: Any) -> Any:
    return SPELLINGS.get(name.lower(), name.lower()) if isinstance(name, str) else name


class MeasureOptions(TableOptions):
    distances: list[list[float | None]] | list[float] | Literal["square", "condensed"] | None = None
    """Precomputed distances in place of `data`: a square matrix, either triangle of one, or a condensed list. With
    a file, say which layout it holds; `square` takes triangles too."""
    metric: Annotated[Literal["auto", MetricName], BeforeValidator(_respell)] = "auto"
    """`auto` is euclidean where all features are numeric, else gower. SciPy's spellings work too."""
    p: Power | None = None
    """Minkowski's power; 2 if left out."""
    weight_matrix: list[Number] | list[list[Number]] | None = None
    """For weighted_euclidean: a diagonal, or a full positive semi-definite matrix."""
    encode: Encoding | None = None
    """How categories become 0/1 columns. `dummy` leaves out the last level; ordinals are cumulative."""
    components: Annotated[int, Field(ge=1, le=1_000_000)] | Annotated[float, Field(gt=0, lt=1)] | None = None
    """After scaling, keep this many principal components or, below 1, this share of the variance."""
    transpose: bool = False
    """Analyse the columns, not the rows. `missing`, `transform` and `scale` apply to the table as it was sent."""


class MeasureUsed(Answer):
    metric: MetricName | Literal["precomputed"]
    """The measure that was used."""

    @classmethod
    def of(cls, name: Any) -> "MeasureUsed":
        """For a metric's name, which was checked when it came in."""
        return cls(metric=name)
