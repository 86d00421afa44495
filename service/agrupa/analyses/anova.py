"""/anova: which columns set the caller's groups apart."""

from dataclasses import replace
from typing import Any

import numpy as np

from agrupa.analyses.opening import read_dataset, with_given_labels
from agrupa.analyses.request import Request
from agrupa.analyses.result import Result, Subject, one_batch
from agrupa.analyses.table_answer import table_answer
from agrupa.errors import OptionError, TableError
from agrupa.evaluate.anova import Numbers, anova_tables
from agrupa.evaluate.groups import Groups
from agrupa.kernels.jit import Matrix
from agrupa.prepare.batch import Batch
from agrupa.prepare.pipeline import prepare
from agrupa.prepare.scaling import Scaling
from agrupa.prepare.steps import Plan, Preprocessor
from agrupa.prepare.transforms import Transforming
from agrupa.schemas.anova import AnovaRequest, AnovaResponse, AnovaTables

_TABLE_FIELDS = (
    "name",
    "f",
    "p_value",
    "df_between",
    "df_within",
    "ss_between",
    "ss_within",
    "eta_squared",
    "rank",
)
_CATEGORICAL_FIELDS = ("chi_square", "cramers_v")


def _original(batch: Batch) -> Matrix:
    return batch.table.numbers


def _transformed(batch: Batch) -> Matrix:
    return batch.preprocessor.step(Transforming).apply(batch.with_table(batch.table)).coded


def _numbers(preprocessor: Preprocessor) -> Numbers:
    spreads = preprocessor.step(Scaling).spread
    if transforming := preprocessor.find(Transforming):
        return Numbers(_original, _transformed, transforming.by_name(), spreads)
    return Numbers(_original, _original, spreads=spreads)


def _cell(value: Any) -> Any:
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _by_tested_column(tables: AnovaTables) -> dict[str, list[Any]]:
    tests = [*tables.variables, *tables.categorical]
    fields = _TABLE_FIELDS + _CATEGORICAL_FIELDS if tables.categorical else _TABLE_FIELDS
    return {field: [_cell(getattr(test, field, None)) for test in tests] for field in (*fields, "p_adjusted")}


def _subject(groups: Groups, plan: Plan) -> Subject:
    dataset = groups.dataset
    # Distances on the raw codes of categories would mean nothing.
    if any(feature.is_categorical for feature in dataset.features):
        gower = Plan("gower", plan.missing, transform=plan.transform)
        groups = replace(groups, dataset=prepare(dataset.with_columns(lambda column: column), gower))
    batch, _ = groups.in_memory()
    return Subject(batch, groups)


def anova(request: Request[AnovaRequest]) -> Result:
    """Test every feature against the groups in `labels` or `label_column`."""
    options = request.options
    if not request.has("labels") and options.label_column is None:
        raise OptionError("Give the groups as `labels` or `label_column`.", option="labels")
    dataset, given = with_given_labels(request, read_dataset(request, options.label_column))
    plan = Plan("euclidean", options.missing, options.scale, transform=options.transform, scales_parts=True)
    dataset = prepare(dataset, plan)
    groups = Groups.of_labels(dataset, given)
    assert groups
    if groups.k < 2:
        raise TableError("The labels name only one group, and there must be two to compare.", option="labels")
    if dataset.count <= groups.k:
        raise TableError("Every row is a group of its own, so nothing varies within groups.", option="labels")
    numbers = _numbers(dataset.preprocessor)
    tables = anova_tables(groups, dataset.features, numbers, options.alpha, options.includes("pairwise"))
    answer = AnovaResponse.joined(table_answer(dataset, options), tables)
    table = one_batch(lambda: _by_tested_column(tables))
    return Result(answer, table, ("ids",), lambda: _subject(groups, plan))
