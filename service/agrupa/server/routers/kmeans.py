from agrupa.schemas.kmeans import KMeansRequest, KMeansResponse
from agrupa.server.endpoint import analysis_router
from agrupa.server.routers.examples import SHOPS

router = analysis_router(
    "kmeans",
    "A k-means clustering",
    "With no `init`, searches for the lowest WCSS. With given centroids or rows, makes one plain Lloyd run.",
    KMeansRequest,
    KMeansResponse,
    example={"data": SHOPS, "k": 3, "scale": "zscore"},
    file_options='{"k": 3, "scale": "zscore"}',
)
