"""Transforming numeric columns, before they are scaled."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from agrupa.context import hold
from agrupa.errors import OptionError, TableError
from agrupa.kernels.jit import Matrix, Vector
from agrupa.parallel import parallel_map, spans
from agrupa.prepare import costs
from agrupa.prepare.batch import Batch
from agrupa.prepare.dataset import Dataset
from agrupa.prepare.steps import Plan, Saved, Step
from agrupa.prepare.stored import LARGEST_PREPARED, require
from agrupa.prepare.transform_curves import Curve, Log, load_curve
from agrupa.prepare.transform_powers import fit_powers
from agrupa.prepare.transform_ranks import fit_normal_scores
from agrupa.schemas.model import Model
from agrupa.tables.rows import Rows
from agrupa.tables.table import Column

# A task takes this many rows of this many columns: 1 MiB, and enough of each column to dwarf the calls.
_BLOCK_ROWS = 2**13
_BLOCK_COLUMNS = 16
# Rough nanoseconds for each cell.
_CELL_WORK = 20


def _check_own_transform(column: Column, plan: Plan) -> None:
    if column.type != "numeric":
        fault = f"it is {column.type}, and only numbers can be transformed"
    elif column.role == "feature" and not plan.measure.takes_transforms:
        fault = f"{plan.metric} takes its values as they are"
    else:
        return
    raise OptionError(
        f"Column '{column.name}' has a `transform`, but {fault}.", column=column.name, option="columns"
    )


def _wanted(column: Column, plan: Plan) -> str:
    """A numeric feature's kind of transform."""
    if column.transform:
        return column.transform
    return plan.transform if column.part_of is None and plan.measure.takes_transforms else "none"


def _refusal(name: str, value: float, row: int, rows: Rows) -> TableError:
    if value < 0:
        reason = "a negative number has no log. Use `transform` rank or auto"
    else:
        reason = "its log was fitted to rows with no zeros. Leave the row out, or fit with it"
    return TableError(
        f"Column '{name}' has {value:g} in {rows.describe(row)}, and {reason}.",
        row=rows.number(row),
        column=name,
        option="transform",
    )


@dataclass(frozen=True)
class Transforming(Step):
    """`curves` are by the column's place among the `numeric` features. The table keeps its original units."""

    features: list[str]
    numeric: list[str]
    curves: dict[int, Curve]

    @classmethod
    def _of(cls, features: list[Column], curves: dict[int, Curve]) -> Self | None:
        if not curves:
            return None
        numeric = [feature.name for feature in features if feature.type == "numeric"]
        return cls([feature.name for feature in features], numeric, dict(sorted(curves.items())))

    @classmethod
    def fit(cls, dataset: Dataset, plan: Plan) -> Self | None:
        with_own = [column for column in dataset.columns if column.transform not in (None, "none")]
        if plan.transform == "none" and not with_own:
            return None
        for column in with_own:
            _check_own_transform(column, plan)
        numeric = [feature for feature in dataset.features if feature.type == "numeric"]
        places: dict[str, list[int]] = {"none": [], "log": [], "rank": [], "auto": []}
        for place, feature in enumerate(numeric):
            places[_wanted(feature, plan)].append(place)
        lowest = dataset.summary.moments.low
        curves: dict[int, Curve] = {place: Log(bool(lowest[place] <= 0)) for place in places["log"]}
        if ranked := places["rank"]:
            names = [numeric[place].name for place in ranked]
            curves.update(zip(ranked, fit_normal_scores(dataset, ranked, names), strict=True))
        if places["auto"]:
            powers = zip(places["auto"], fit_powers(dataset, places["auto"]), strict=True)
            curves.update((place, power) for place, power in powers if power)
        return cls._of(dataset.features, curves)

    def by_name(self) -> dict[str, str]:
        """What each transformed column got: log, log1p, rank, or such as "power 0.21"."""
        return {self.numeric[place]: curve.name for place, curve in self.curves.items()}

    def _through_curve(self, place: int, values: Vector, first: int, rows: Rows) -> Vector:
        """A column's values from position `first` on, transformed."""
        curve = self.curves[place]
        if isinstance(curve, Log) and (is_refused := curve.refuses(values)).any():
            at = int(is_refused.argmax())
            raise _refusal(self.numeric[place], values[at], first + at, rows)
        return curve(values).clip(-LARGEST_PREPARED, LARGEST_PREPARED)

    def transformed(self, numbers: Matrix, rows: Rows) -> Matrix:
        """rows × numeric features, transformed. `rows` names them in messages."""
        out = numbers.copy()
        places = list(self.curves)

        def transform_block(block: tuple[int, int, list[int]]) -> TableError | None:
            start, stop, chosen = block
            columns = np.ascontiguousarray(numbers[start:stop, chosen].T)
            try:
                for place, values in zip(chosen, columns, strict=True):
                    values[:] = self._through_curve(place, values, start, rows)
            except TableError as refusal:
                # Handed back, so that the same one is raised on any number of threads.
                return refusal
            out[start:stop, chosen] = columns.T
            return None

        blocks = [
            (start, stop, places[left:right])
            for start, stop in spans(len(numbers), _BLOCK_ROWS)
            for left, right in spans(len(places), _BLOCK_COLUMNS)
        ]
        work = len(numbers) * len(places) * _CELL_WORK
        for refusal in parallel_map(transform_block, blocks, work, "transform"):
            if refusal:
                raise refusal
        return out

    def apply(self, batch: Batch) -> Batch:
        hold(costs.copies(1, *batch.coded.shape)._replace(work=len(batch) * len(self.curves) * _CELL_WORK))
        return batch.with_coded(self.transformed(batch.coded, batch.rows))

    def save(self) -> Saved:
        stored = {self.numeric[place]: curve.save() for place, curve in self.curves.items()}
        return Saved(by_column={"transform": [stored.get(name) for name in self.features]})

    @classmethod
    def load(cls, model: Model, features: list[Column]) -> Self | None:
        numeric = [column for column in model.columns if column.type == "numeric"]
        curves = {place: load_curve(c.transform) for place, c in enumerate(numeric) if c.transform}
        stored = sum(column.transform is not None for column in model.columns)
        require(len(curves) == stored, "a column that is not numeric has a `transform`")
        return cls._of(features, curves)
