from agrupa.schemas.columns import ColumnsRequest, ColumnsResponse
from agrupa.server.endpoint import analysis_router
from agrupa.server.routers.examples import MIXED_SHOPS

router = analysis_router(
    "columns",
    "How a table would be read",
    "Each column's type and role, with no analysis. Faults in single columns are listed, not refused.",
    ColumnsRequest,
    ColumnsResponse,
    example={"data": MIXED_SHOPS},
    also_answers_in=(),
)
