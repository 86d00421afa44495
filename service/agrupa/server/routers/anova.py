from agrupa.schemas.anova import AnovaRequest, AnovaResponse
from agrupa.server.endpoint import analysis_router
from agrupa.server.routers.examples import MIXED_SHOPS, SHOP_GROUPS

router = analysis_router(
    "anova",
    "Which columns set the groups apart",
    "ANOVA, Welch, Kruskal–Wallis, chi-square and MANOVA. If the groups came from clustering these same "
    "columns, the p-values only rank them: any split of noise is significant.",
    AnovaRequest,
    AnovaResponse,
    example={"data": MIXED_SHOPS, "labels": SHOP_GROUPS},
    file_options='{"label_column": "group"}',
)
