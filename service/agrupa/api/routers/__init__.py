"""One router for each endpoint."""

from agrupa.api.routers import (
    analyze,
    anova,
    assign,
    distances,
    hierarchical,
    kmeans,
    kmedoids,
    service,
    validate,
)

ROUTERS = [
    module.router
    for module in (analyze, distances, hierarchical, kmeans, kmedoids, validate, anova, assign, service)
]
