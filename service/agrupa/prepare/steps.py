"""What a preparation step is, and the Preprocessor that holds the fitted ones."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, TypeVar

from agrupa.errors import TableError
from agrupa.prepare.measures import Measure, find_measure
from agrupa.schemas.model import Model, ModelColumn
from agrupa.tables.table import Column

if TYPE_CHECKING:
    from agrupa.prepare.batch import Batch
    from agrupa.prepare.dataset import Dataset


@dataclass(frozen=True)
class Plan:
    """The options that the steps are fitted by, with every `auto` settled.

    Beside the API's values, `missing` may be `skip`: Gower's distance skips gaps, and rows with nothing go.
    """

    metric: str
    missing: str
    scale: str = "none"
    encode: str | None = None
    p: float = 2
    weight_matrix: Any = None
    transform: str = "none"
    components: float | None = None
    # Whether the caller gave `scale`, which alone scales the parts of a vector one by one.
    scales_parts: bool = False

    @property
    def measure(self) -> Measure:
        """The measure that `metric` and `p` name."""
        return find_measure(self.metric, self.p)


def too_large() -> TableError:
    """The refusal of prepared values whose squares would overflow."""
    return TableError("Scaling and weights make some values too large to compute with. Rescale them.")


@dataclass(frozen=True)
class Saved:
    """A step's part of the model: some of its `fields`, and fields of its columns, with a value for each."""

    fields: dict[str, Any] = field(default_factory=dict)
    by_column: dict[str, Sequence[Any]] = field(default_factory=dict)


class Step(ABC):
    """One way of preparing rows. It is learnt from a whole dataset, and applied to one batch at a time.

    A fitted step holds no rows, since it travels to wherever a batch is read.
    """

    @classmethod
    @abstractmethod
    def fit(cls, dataset: Dataset, plan: Plan) -> Self | None:
        """Learn from the dataset as the earlier steps left it, and give any warnings. None skips the step."""

    @abstractmethod
    def apply(self, batch: Batch) -> Batch:
        """The batch after this step. It has at least one row."""

    @abstractmethod
    def save(self) -> Saved:
        """What `load` needs."""

    @classmethod
    @abstractmethod
    def load(cls, model: Model, features: list[Column]) -> Self | None:
        """The step as a model stores it. `features` are the model's columns."""

    @property
    def changes_cells(self) -> bool:
        """Whether it alters the table itself, so that the dataset's summary must be made again."""
        return False

    @property
    def coded_names(self) -> list[str] | None:
        """The names of the coded columns, if it makes new ones."""
        return None


SomeStep = TypeVar("SomeStep", bound=Step)


@dataclass(frozen=True)
class Preprocessor:
    """Fitted steps, in order: all that is learnt from one table to measure the rows of any other."""

    steps: tuple[Step, ...] = ()

    def then(self, step: Step) -> Preprocessor:
        """With one more step at the end."""
        return Preprocessor((*self.steps, step))

    def step(self, kind: type[SomeStep]) -> SomeStep:
        """The fitted step of a class."""
        return next(step for step in self.steps if isinstance(step, kind))

    def find(self, kind: type[SomeStep]) -> SomeStep | None:
        """The fitted step of a class, unless it was skipped."""
        for step in self.steps:
            if type(step) is kind:
                return step
        return None

    @property
    def coded_names(self) -> list[str]:
        """The names of the columns of `Batch.coded`: the components', or else those that coding gave."""
        return next((names for step in reversed(self.steps) if (names := step.coded_names)), [])

    def apply(self, batch: Batch) -> Batch:
        """The batch after every step. A batch with no rows left is not prepared any further."""
        for step in self.steps:
            if len(batch):
                batch = step.apply(batch)
        return batch.but(preprocessor=self)

    def save(self, columns: list[Column]) -> dict[str, Any]:
        """The model's fields that describe the table and its preparation."""
        features = [column for column in columns if column.role == "feature"]
        fields: dict[str, Any] = {}
        by_column: dict[str, Sequence[Any]] = {
            "name": [feature.name for feature in features],
            "type": [feature.type for feature in features],
            "levels": [feature.levels for feature in features],
            "weight": [feature.weight for feature in features],
        }
        if any(feature.part_of for feature in features):
            by_column["part_of"] = [feature.part_of for feature in features]
        if any(feature.missing_values for feature in features):
            by_column["missing_values"] = [list(feature.missing_values) or None for feature in features]
        for step in self.steps:
            saved = step.save()
            fields |= saved.fields
            by_column |= saved.by_column
        entries = zip(*by_column.values(), strict=True)
        stored = [ModelColumn(**dict(zip(by_column, entry, strict=True))) for entry in entries]
        if by_column.keys() & {"part_of", "missing_values", "transform"}:
            stored = [column.sparse() for column in stored]
        return {"columns": stored, "table_columns": [column.name for column in columns], **fields}
