"""The rising functions that a numeric column may be put through, and how a model stores them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agrupa.kernels.jit import Matrix, Vector
from agrupa.prepare.stored import require, stored_array
from agrupa.schemas.preparation import StoredTransform


class Curve(ABC):
    """One column's transform. NaN, a missing cell, stays NaN."""

    @property
    @abstractmethod
    def name(self) -> str:
        """As a response shows it."""

    @abstractmethod
    def __call__(self, values: Vector) -> Vector:
        """The values, transformed."""

    @abstractmethod
    def save(self) -> StoredTransform:
        """What `load_curve` needs."""


@dataclass(frozen=True)
class Log(Curve):
    """The natural logarithm of x or, where it `adds_one`, of 1 + x."""

    adds_one: bool

    @property
    def name(self) -> str:
        return "log1p" if self.adds_one else "log"

    def refuses(self, values: Vector) -> NDArray[np.bool_]:
        """Which of the values it cannot take."""
        return values < 0 if self.adds_one else values <= 0

    def __call__(self, values: Vector) -> Vector:
        return np.log1p(values) if self.adds_one else np.log(values)

    def save(self) -> StoredTransform:
        return StoredTransform(kind="log1p" if self.adds_one else "log")


@dataclass(frozen=True)
class NormalScores(Curve):
    """Straight lines between rising `knots`, which have these `scores`; level beyond the first and the last."""

    knots: Vector
    scores: Vector

    @property
    def name(self) -> str:
        return "rank"

    def __call__(self, values: Vector) -> Vector:
        return np.where(np.isnan(values), np.nan, np.interp(values, self.knots, self.scores))

    def save(self) -> StoredTransform:
        return StoredTransform(kind="rank", knots=self.knots.tolist(), scores=self.scores.tolist())


def box_cox(above: Matrix, power: Any) -> Matrix:
    """((1 + z)^power − 1) / power (Box and Cox 1964) for z `above` 0, and z itself below, with the same slope.

    `power` is a number, or an array that broadcasts. At 0 it gives log(1 + z).
    """
    # So small a power gives the logarithm to the last digit.
    power = np.where(power == 0, 1e-30, power)
    bent = np.expm1(power * np.log1p(np.maximum(above, 0))) / power
    return np.asarray(bent + np.minimum(above, 0))


@dataclass(frozen=True)
class Power(Curve):
    """`box_cox` of (x − anchor) / unit. A negative `unit` draws in the low tail, in place of the high one."""

    anchor: float
    unit: float
    power: float

    @property
    def name(self) -> str:
        return f"power {self.power:g}"

    def __call__(self, values: Vector) -> Vector:
        with np.errstate(over="ignore"):
            bent = box_cox((values - self.anchor) / self.unit, self.power)
        return bent if self.unit > 0 else -bent

    def save(self) -> StoredTransform:
        return StoredTransform(kind="power", anchor=self.anchor, unit=self.unit, power=self.power)


def load_curve(stored: StoredTransform) -> Curve:
    """A column's transform as a model stores it. Raises if it is damaged."""
    if stored.kind == "rank":
        require(stored.knots and stored.scores, "a rank `transform` has no `knots` or `scores`")
        knots = stored_array(stored.knots, "knots")
        scores = stored_array(stored.scores, "scores")
        require(len(knots) == len(scores) and (np.diff(knots) > 0).all(), "`knots` do not fit")
        return NormalScores(knots, scores)
    if stored.kind == "power":
        is_complete = stored.anchor is not None and stored.unit and stored.power is not None
        require(is_complete, "a power `transform` lacks its `anchor`, `unit` or `power`")
        return Power(stored.anchor or 0.0, stored.unit or 1.0, stored.power or 0.0)
    return Log(stored.kind == "log1p")
