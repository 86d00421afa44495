from agrupa.schemas.kmedoids import KMedoidsRequest, KMedoidsResponse
from agrupa.server.endpoint import analysis_router
from agrupa.server.routers.examples import MIXED_SHOPS

router = analysis_router(
    "kmedoids",
    "A k-medoids clustering",
    "PAM's clusters around real rows, under any measure. Above 20,000 rows it works from samples, and says so.",
    KMedoidsRequest,
    KMedoidsResponse,
    example={"data": MIXED_SHOPS, "k": 3},
    file_options='{"k": 3}',
)
