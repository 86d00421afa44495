"""The service that one would write in an afternoon: FastAPI, Pydantic, SciPy and scikit-learn."""

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel
from scipy.cluster.hierarchy import cophenet, fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from scipy.stats import f_oneway
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

app = FastAPI()


class Request(BaseModel):
    data: list[list[float]]
    k: int = 2
    labels: list[int] = []


@app.get("/ready")
def ready():
    return {}


@app.post("/kmeans")
def kmeans(request: Request, starts: int = 1):
    rows = np.array(request.data)
    fit = KMeans(request.k, n_init=starts, random_state=0).fit(rows)
    width = silhouette_score(rows, fit.labels_) if len(rows) <= 5000 else None
    return {
        "labels": fit.labels_.tolist(),
        "centroids": fit.cluster_centers_.tolist(),
        "wcss": fit.inertia_,
        "silhouette": width,
    }


@app.post("/hierarchical")
def hierarchical(request: Request):
    rows = np.array(request.data)
    tree = linkage(rows, "ward")
    labels = fcluster(tree, request.k, "maxclust")
    figures = {
        "cophenetic_correlation": cophenet(tree, pdist(rows))[0],
        "silhouette": silhouette_score(rows, labels),
    }
    return {"linkage_matrix": tree.tolist(), "labels": labels.tolist(), **figures}


@app.post("/anova")
def anova(request: Request):
    rows, labels = np.array(request.data), np.array(request.labels)
    f, p_value = f_oneway(*(rows[labels == group] for group in np.unique(labels)))
    return {"f": f.tolist(), "p_value": p_value.tolist()}


@app.post("/distances")
def distances(request: Request):
    return {"matrix": squareform(pdist(np.array(request.data))).tolist()}
