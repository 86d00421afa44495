from typing import Literal

from agrupa.schemas.anova import AnovaTables
from agrupa.schemas.clustering import Auto, ClusterCount, ClusteringAnswer, ClusteringOptions, Extra
from agrupa.schemas.hierarchical import Linkage
from agrupa.schemas.table import Answer, Scale

MethodName = Literal["kmeans", "kmedoids", "hierarchical"]


class AnalyzeRequest(ClusteringOptions):
    method: Literal["auto", MethodName] = "auto"
    """`auto` is k-means, with categories coded and weighted; or k-medoids, for a measure that k-means cannot use."""
    linkage: Linkage | None = None
    """Implies `method` hierarchical."""
    k: ClusterCount | Auto = "auto"
    """The number of clusters. `auto` chooses it, and gives 1 if the table has no groups."""
    scale: Scale = "zscore"
    missing: Literal["auto", "error", "drop", "mean"] = "auto"  # type: ignore[assignment]
    """`auto` keeps rows with gaps: k-means labels them by the cells that they have."""
    include: list[Literal[Extra, "report"]] = []
    """`report` adds the page that `Accept: text/html` would return."""


class Choice(Answer):
    option: str
    """The option that overrides this choice."""
    value: str
    reason: str


class AnalyzeResponse(ClusteringAnswer):
    method: MethodName
    summary: str
    """The verdict in plain words."""
    choices: list[Choice]
    anova: AnovaTables | None
    """On the columns that were clustered, its p-values only rank them: any split of noise is significant."""
    report: str | None = None
    linkage: Linkage | None = None
    medoids: list[int] | None = None
