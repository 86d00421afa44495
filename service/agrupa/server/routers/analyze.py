from agrupa.schemas import media
from agrupa.schemas.analyze import AnalyzeRequest, AnalyzeResponse
from agrupa.server.endpoint import analysis_router
from agrupa.server.routers.examples import MIXED_SHOPS

router = analysis_router(
    "analyze",
    "A table in, segments out",
    "Reads the types, scales, picks the method and k, and says whether the clusters are real and what sets each "
    "apart. It needs no options; `choices` lists each choice that it made, and the option that overrides it.",
    AnalyzeRequest,
    AnalyzeResponse,
    also_answers_in=(media.HTML, media.SVG, media.PNG),
    example={"data": MIXED_SHOPS},
)
