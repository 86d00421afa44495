"""One router for each endpoint."""

from agrupa.api.routers import anova, distances, hierarchical, kmeans, kmedoids, service, validate

ROUTERS = [module.router for module in (distances, hierarchical, kmeans, kmedoids, validate, anova, service)]
