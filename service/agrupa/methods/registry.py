"""Every clustering method, by name. Routes, commands, /analyze, /assign and the page all follow this list."""

from typing import Any

from agrupa.methods import density, hierarchical, kmeans, kmedoids, mixture
from agrupa.methods.base import Method

_REGISTERED: list[type[Method[Any]]] = [
    kmeans.KMeans,
    kmedoids.KMedoids,
    hierarchical.Hierarchical,
    mixture.Mixture,
    density.Density,
]
METHODS = {method.name: method for method in _REGISTERED}
