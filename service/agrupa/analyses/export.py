"""/export: a stored model as one SQL query."""

from agrupa.analyses.request import Request
from agrupa.analyses.result import Result, one_batch
from agrupa.analyses.row_table import free_name
from agrupa.analyses.stored_model import open_model
from agrupa.context import Cost, hold
from agrupa.schemas.export import ExportRequest, ExportResponse

# Loading sqlglot.
_LOADING = Cost(16 * 2**20, 2e8)


def export(request: Request[ExportRequest]) -> Result:
    """The query for a dialect and a table."""
    options = request.options
    opened = open_model(options.model, options.missing)
    hold(_LOADING)
    # Slow to import, and seldom needed.
    from agrupa.sql.labelling import cluster_of
    from agrupa.sql.query import Query

    model = opened.model
    numbers: list[int] = opened.numbering.numbers.tolist()
    query = Query(options.dialect)
    result = cluster_of(query, model, opened.preprocessor, opened.predictor, numbers)
    # Most databases take names that differ only in case for one.
    taken = [name.lower() for name in model.table_columns]
    columns = free_name("cluster", taken), free_name("cluster_name", taken)
    names = {number: name for number, name in zip(numbers, model.names or (), strict=False) if name}
    sql = query.sql(options.table, result, columns, names)
    return Result(
        ExportResponse(sql=sql, dialect=options.dialect, warnings=[]), one_batch(lambda: {"sql": [sql]})
    )
