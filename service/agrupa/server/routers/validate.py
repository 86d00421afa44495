from agrupa.schemas.validate import ValidateRequest, ValidateResponse
from agrupa.server.endpoint import analysis_router
from agrupa.server.routers.examples import SHOP_GROUPS, SHOPS

router = analysis_router(
    "validate",
    "Quality figures for given labels or a tree",
    "Silhouette, Calinski–Harabasz, Davies–Bouldin, Dunn, MANOVA, cophenetic correlation and agreement.",
    ValidateRequest,
    ValidateResponse,
    example={"data": SHOPS, "labels": SHOP_GROUPS, "scale": "zscore"},
    file_options='{"label_column": "group"}',
)
