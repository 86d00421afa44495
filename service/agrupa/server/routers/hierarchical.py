from agrupa.schemas.hierarchical import HierarchicalRequest, HierarchicalResponse
from agrupa.server.endpoint import analysis_router
from agrupa.server.routers.examples import SHOPS

router = analysis_router(
    "hierarchical",
    "A hierarchical clustering",
    "A tree in SciPy's linkage format, cut by `k` or `height`. Equal distances go to the lowest rows first.",
    HierarchicalRequest,
    HierarchicalResponse,
    example={"data": SHOPS, "linkage": "ward", "scale": "zscore", "k": 3},
    file_options='{"k": 3, "scale": "zscore"}',
)
