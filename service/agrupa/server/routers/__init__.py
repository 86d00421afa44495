"""One router for each endpoint."""

from agrupa.server.routers import (
    analyze,
    anova,
    assign,
    columns,
    distances,
    hierarchical,
    kmeans,
    kmedoids,
    page,
    service,
    validate,
)

_ANALYSES = (analyze, distances, hierarchical, kmeans, kmedoids, validate, anova, assign, columns)
ROUTERS = [module.router for module in (*_ANALYSES, service, page)]
