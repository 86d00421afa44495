from agrupa.schemas.distances import DistancesRequest, DistancesResponse
from agrupa.server.endpoint import analysis_router
from agrupa.server.routers.examples import SHOPS

router = analysis_router(
    "distances",
    "Distances or similarities between rows",
    "The whole matrix, square or condensed; each row's nearest neighbours; or one table against another.",
    DistancesRequest,
    DistancesResponse,
    example={"data": SHOPS, "metric": "euclidean", "scale": "zscore"},
    file_options='{"scale": "zscore"}',
)
