"""/distances"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from agrupa.analyses import costs
from agrupa.analyses.explain import explanation
from agrupa.analyses.fitting import study_like
from agrupa.analyses.opening import open_study
from agrupa.analyses.result import LazyMatrix, Result
from agrupa.analyses.study import Study, Subject
from agrupa.context import warn_undefined
from agrupa.errors import OptionError
from agrupa.kernels.distances import matrix
from agrupa.kernels.distances.formulas import RUSSELL_RAO
from agrupa.kernels.distances.neighbors import nearest
from agrupa.kernels.distances.space import Space, toward
from agrupa.kernels.jit import Vector
from agrupa.operations.request import Request
from agrupa.schemas import media
from agrupa.schemas.distances import DistancesRequest
from agrupa.schemas.table import ReadingOptions
from agrupa.tables.interpret import interpret_like


@dataclass(frozen=True)
class _Pairs:
    """The rows of `study` against those of `other`, which may be the same."""

    study: Study
    other: Study
    space: Space

    @property
    def is_square(self) -> bool:
        return self.other is self.study


def _pairs(request: Request[DistancesRequest], study: Study) -> _Pairs:
    options = request.options
    if not request.has("against"):
        return _Pairs(study, study, study.space)
    if not study.recipe or options.layout == "condensed" or "triangle" in options.include:
        raise OptionError(
            "`against` needs `data`, and has no condensed layout or triangle check.", option="against"
        )
    raw, order = request.table("against"), [column.name for column in study.table.columns]
    costs.table(len(raw), len(raw.columns))
    table = interpret_like(
        raw, ReadingOptions(decimal=options.decimal), study.recipe.features, order, "against"
    )
    other = study_like(table, study.recipe, options.missing)
    space = toward(study.recipe.space(study.rows), study.recipe.kernel_rows(other.rows)[0])
    if study.recipe.may_be_undefined(study.rows, other.rows):
        costs.pass_over_pairs(space, 1)
        study.recipe.refuse_undefined_pairs(space, study.table, "`against` row")
    return _Pairs(study, other, space)


def _to_similarity(pairs: _Pairs) -> Callable[[Vector], Vector]:
    """A function that converts distances in place."""
    low, high = 0.0, 1.0
    if not (pairs.study.recipe and pairs.study.recipe.measure.has_own_similarity):
        costs.pass_over_pairs(pairs.space, 1)
        low, high = matrix.distance_range(pairs.space, condensed=pairs.is_square)
        if high - low <= 1e-14 * high:
            warn_undefined(
                "Each similarity off the diagonal", "all distances are equal, so they have no range"
            )
            high = np.nan

    def convert(values: Vector) -> Vector:
        np.subtract(high, values, out=values)
        return values if (low, high) == (0, 1) else np.divide(values, high - low, out=values)

    return convert


def _kept_ids(study: Study) -> Any:
    ids, kept = study.row_ids, study.table.rows.kept
    return ids if kept is None else ids[kept] if isinstance(ids, np.ndarray) else [ids[row] for row in kept]


def _lazy_matrix(pairs: _Pairs, options: DistancesRequest) -> LazyMatrix:
    condensed = options.layout == "condensed"
    convert = _to_similarity(pairs) if options.output == "similarity" else None

    def blocks_of(space: Space, entries: int) -> Iterator[Vector]:
        for first, block in matrix.blocks(space, condensed, entries):
            if convert:
                convert(block)
            if pairs.is_square and not condensed and (convert or space.kind == RUSSELL_RAO):
                block[first :: space.targets + 1][: len(block) // space.targets] = 1 if convert else 0
            yield block

    def transposed(entries: int) -> Iterator[Vector]:
        if pairs.is_square:
            return blocks_of(pairs.space, entries)
        return blocks_of(toward(pairs.other.fitted.space(pairs.other.rows), pairs.space.rows), entries)

    rows, columns = (None, None) if condensed else (_kept_ids(pairs.study), _kept_ids(pairs.other))

    def lengths(entries: int) -> list[int]:
        return [length for _, _, length in matrix.block_layout(pairs.space, condensed, entries)]

    return LazyMatrix(
        lambda entries: blocks_of(pairs.space, entries), lengths, rows, columns, transposed, options.output
    )


def _neighbors(pairs: _Pairs, options: DistancesRequest, count: int, fields: dict[str, Any]) -> Result:
    study, space = pairs.study, pairs.space
    if count > (most := space.targets - pairs.is_square):
        raise OptionError(
            f"`neighbors` is {count:,}, but there are only {most:,} other rows.", option="neighbors"
        )
    costs.returned(len(space.rows) * (2 * count + 4), "some `neighbors`")
    costs.pass_over_pairs(space, 1 + count / 20)
    found, values = nearest(space, count, pairs.is_square)
    found, name = pairs.other.table.rows.number(found), "distances"
    if options.output == "similarity":
        values, name = _to_similarity(pairs)(values), "similarities"

    def columns() -> dict[str, Any]:
        own, other = (
            np.asarray(ids, None if isinstance(ids, np.ndarray) else object)
            for ids in (_kept_ids(study), pairs.other.row_ids)
        )
        ranks = np.tile(np.arange(1, count + 1), len(own))
        return {
            "id": own.repeat(count),
            "rank": ranks,
            "neighbor": other[found.ravel()],
            options.output: values.ravel(),
        }

    fields["neighbors"] = {"indices": study.by_input_row(found), name: study.by_input_row(values)}
    return Result(fields, columns, tabulated=("ids", "neighbors"), subject=Subject(study))


def _triangle(study: Study) -> dict[str, Any]:
    costs.triangle(len(study.table))
    worst = matrix.worst_detour(matrix.square_matrix(study.space))
    if worst is None:
        return {"holds": True, "worst": None}
    rows = study.table.rows.number(np.array([worst.start, worst.via, worst.end]))
    return {"holds": False, "worst": {"rows": rows, "excess": worst.excess}}


def distances(request: Request[DistancesRequest]) -> Result:
    options, study = request.options, open_study(request)
    pairs = _pairs(request, study)
    if not options.neighbors and request.accept not in (media.SVG, media.PNG):
        count, square = len(study.table), options.layout == "square"
        costs.matrix(
            pairs.space,
            count * pairs.space.targets if square else count * (count - 1) // 2,
            request.accept,
            square,
        )
    fields = study.answer(options.include) | {"metric": study.metric}
    if not pairs.is_square:
        fields |= {
            "against_ids": pairs.other.table.rows.ids,
            "against_kept_rows": pairs.other.table.rows.kept,
        }
    if options.explain:
        fields["explanation"] = explanation(study, pairs.other, *options.explain)
    if "triangle" in options.include:
        fields["triangle"] = _triangle(study)
    if options.neighbors:
        return _neighbors(pairs, options, options.neighbors, fields)
    return Result(fields, matrix=_lazy_matrix(pairs, options), tabulated=(), subject=Subject(study))
