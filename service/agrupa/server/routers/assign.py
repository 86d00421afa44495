from agrupa.schemas.assign import AssignRequest, AssignResponse
from agrupa.server.endpoint import analysis_router

_MODEL = {
    "version": 1,
    "method": "kmeans",
    "columns": [{"name": "visits", "type": "numeric"}, {"name": "basket", "type": "numeric"}],
    "table_columns": ["shop", "visits", "basket"],
    "missing": "error",
    "metric": "euclidean",
    "p": 2,
    "prototypes": [[12, 58], [41, 18], [26, 36]],
    "labels": [0, 1, 2],
}

router = analysis_router(
    "assign",
    "Labels for new rows, from a stored model",
    "Uses the training table's scaling and coding, and never refits. New rows can change the best clustering: "
    "cluster again when their distances or the clusters' shares drift.",
    AssignRequest,
    AssignResponse,
    example={"model": _MODEL, "data": [{"shop": "new", "visits": 39, "basket": 20}]},
    also_answers_in=(),
    file_options='{"model": {}}',
)
