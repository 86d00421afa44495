"""The options of /analyze, and the record of its choices."""

import math
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from agrupa.context import warn
from agrupa.errors import OptionError, listed
from agrupa.methods.registry import METHODS
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.missing import features_with_gaps
from agrupa.prepare.steps import Plan
from agrupa.prepare.transforms import Transforming
from agrupa.schemas.base import Answer
from agrupa.schemas.clustering import Auto, ClusterCount, ClusteringOptions, Extra
from agrupa.schemas.measure import Linkage
from agrupa.schemas.table import Scale, Transform
from agrupa.tables.categories import folded
from agrupa.tables.table import Table
from agrupa.tables.vectors import sent_names

if TYPE_CHECKING:
    MethodName = str
    MethodChoice = str
else:
    MethodName = Literal[*METHODS]
    MethodChoice = Literal["auto", MethodName]


class AnalyzeRequest(ClusteringOptions):
    method: MethodChoice = "auto"
    """`auto` takes the simplest of k-means, a mixture and Genie that repeats the groups which the table shows. With
    options that settle the distances it is k-means, or k-medoids for a measure that k-means cannot use."""
    linkage: Linkage | None = None
    """Implies `method` hierarchical."""
    k: ClusterCount | Auto = "auto"
    """The number of clusters. `auto` chooses it, and gives 1 if the table has no groups."""
    transform: Transform = "auto"
    """`auto` gives a power transform to each column that is skewed enough. Left out, the service decides
    whether the table needs it."""
    scale: Scale = "zscore"
    """Left out, the service chooses, and usually takes z-scores."""
    min_size: float | None = Field(default=None, gt=0, lt=2**31)
    """The smallest cluster wanted: a number of rows or, below 1, a share of them."""
    missing: Literal["auto", "error", "drop", "mean", "zero"] = "auto"  # type: ignore[assignment]
    """`auto` keeps rows with gaps: they are labelled by the cells that they have."""
    file_name: str | None = Field(default=None, max_length=1_000)
    """What the report calls the table. By default the name of the file in a form, or of the `source`."""
    include: list[Literal[Extra, "report"]] = []
    """`report` adds the page that `Accept: text/html` would return. `table`, with a CSV or Arrow response,
    returns the table as it was sent with the result's columns added."""

    def least_size(self, count: int) -> int:
        """`min_size` in rows, for a table of `count`; or 0."""
        size = self.min_size or 0
        return math.ceil(round(size * count, 6) if size < 1 else size)

    def least_share(self, count: int) -> float | None:
        """`min_size` as a share of a table's rows, if it was given."""
        return None if self.min_size is None else self.least_size(count) / max(count, 1)

    def check_min_size(self, count: int) -> None:
        """Refuse a `min_size` that the clusters which are asked for cannot all reach."""
        fewest = (self.k_range or [1])[0] if self.k == "auto" else self.k
        if fewest * self.least_size(count) > count:
            raise OptionError(
                f"{count:,} rows are too few for {fewest:,} clusters of {self.least_size(count):,}. Lower `min_size`.",
                option="min_size",
            )

    def declared_names(self, dataset: Dataset) -> set[str]:
        """The columns that `columns` says something about, as the table spells them."""
        declared = {folded(spec.name) for spec in self.columns or () if spec.model_fields_set != {"name"}}
        return (
            {column.name for column in dataset.columns if folded(column.name) in declared}
            if declared
            else set()
        )


class Choice(Answer):
    option: str
    """The option that overrides this choice."""
    value: str
    reason: str


class Choices:
    """What has been settled so far, and why."""

    def __init__(self, asked: AnalyzeRequest, inherited: Collection[str] = ()) -> None:
        self.asked = asked
        # The options that came from `previous`.
        self._inherited = inherited
        self.made: list[Choice] = []

    def note(self, option: str, value: str, reason: str) -> None:
        """Record a choice that no option gives in that form."""
        self.made.append(Choice(option=option, value=value, reason=reason))

    def settle(self, option: str, value: Any, reason: str) -> None:
        """Record an option's value, and the reason unless the caller gave that value."""
        was_given = option in self.asked.model_fields_set and getattr(self.asked, option) == value
        if was_given:
            reason = "As in the previous model." if option in self._inherited else "As requested."
        self.note(option, str(value), reason)

    def note_features(self, dataset: Dataset) -> None:
        """Record which columns are clustered."""
        reason = "Ids, dates and free text are not clustered."
        if aside := [own.name for own in dataset.columns if own.role == "describe" and own.has_values]:
            reason += f" These only describe the clusters: {listed(aside)}."
        self.note("features", ", ".join(sent_names(dataset.features)), reason)

    def note_metric(self, metric: str) -> None:
        """Record the measure."""
        reason = "It compares mixed columns." if metric == "gower" else "All coded columns are numbers."
        self.settle("metric", metric, reason)


_GAPS = {
    "drop": "A row with no place is left out.",
    "skip": "Gower's distance skips gaps pair by pair.",
    "mean": "A gap takes the column's mean, or its commonest level.",
    "nearest": "A gap takes the value of the most similar row, and its row is labelled by the cells that it has.",
}
_SCALES = {
    "zscore": "Every numeric column then has the same say.",
    "range": "The groups show best with every column running from 0 to 1.",
    "none": "The columns share one unit.",
}


def note_missing(choices: Choices, observed: Table, policy: str, integrates_gaps: bool) -> None:
    """Record what became of the gaps under a plan's policy."""
    if choices.asked.missing != "auto":
        choices.settle("missing", choices.asked.missing, "")
        return
    reason = "No cell is missing."
    if with_gaps := features_with_gaps(observed):
        outcome = "Each row counts by the cells that it has." if integrates_gaps else _GAPS[policy]
        reason = f"Cells are missing in {listed(sent_names(with_gaps))}. {outcome}"
        if policy == "nearest" and not integrates_gaps:
            warn("cells_filled", reason)
    choices.settle("missing", policy if policy in ("drop", "mean") else "auto", reason)


def note_preparation(choices: Choices, dataset: Dataset, plan: Plan) -> None:
    """Record the transform and the scale."""
    if transforming := dataset.preprocessor.find(Transforming):
        names = listed(list(transforming.by_name()))
        choices.settle("transform", plan.transform, f"Long tails would decide the distances in {names}.")
    else:
        choices.settle("transform", "none", "The columns need none.")
    if plan.metric == "gower":
        choices.settle("scale", "range", "Gower's distance takes each number as a share of its range.")
    else:
        choices.settle("scale", plan.scale, _SCALES.get(plan.scale, ""))
