"""The libraries that Agrupa is held against, each called in its fastest ordinary way."""

import socket
import subprocess
import tempfile
import threading
from pathlib import Path

import faiss
import fastcluster
import numpy as np
import pandas as pd
import quitefastmst
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from superkmeans import SuperKMeans

from benchmarks.harness import SelfTimed

# From this width on, a matrix product gives distances faster than differences do.
PRODUCT_WIDTH = 32


def distances_by_product(rows):
    """The condensed Euclidean distances, from one symmetric product and no more copies than are needed."""
    squares = rows @ rows.T
    halves = np.diagonal(squares) / 2
    squares -= halves
    squares -= halves[:, None]
    condensed = squareform(squares, checks=False)
    condensed *= -2
    return np.sqrt(np.maximum(condensed, 0, out=condensed), out=condensed)


def tree_peers(rows, linkage):
    """Each returns the merge heights."""
    if rows.ndim == 1:
        libraries = {"fastcluster": fastcluster, "SciPy": hierarchy}
        return {
            name: lambda module=module: module.linkage(rows, linkage)[:, 2]
            for name, module in libraries.items()
        }
    peers = {}
    if linkage == "single" and rows.shape[1] > 1:
        peers["quitefastmst"] = lambda: quitefastmst.mst_euclid(rows)[0]
    if rows.shape[1] >= PRODUCT_WIDTH:
        peers["a product, fastcluster"] = lambda: fastcluster.linkage(
            distances_by_product(rows), linkage, preserve_input=False
        )[:, 2]
    build = fastcluster.linkage if linkage in ("complete", "average") else fastcluster.linkage_vector
    return peers or {"fastcluster": lambda: build(rows, linkage)[:, 2]}


def float32_kmeans_peers(rows, k, iterations):
    """Each returns the labels."""
    width = rows.shape[1]

    def with_faiss():
        model = faiss.Kmeans(width, k, niter=iterations, max_points_per_centroid=len(rows))
        model.train(rows, init_centroids=rows[:k])
        return model.assign(rows)[1]

    def with_superkmeans():
        model = SuperKMeans(
            k,
            width,
            iters=iterations,
            sampling_fraction=1.0,
            max_points_per_cluster=len(rows),
            early_termination=False,
        )
        return model.assign_training_points(rows, model.train(rows))

    model = KMeans(k, init=rows[:k], n_init=1, max_iter=iterations, tol=0)
    return {
        "scikit-learn": lambda: model.fit_predict(rows),
        "faiss": with_faiss,
        "SuperKMeans": with_superkmeans,
    }


def in_r(table, expression):
    """Evaluate an expression on the data frame `x` with R's cluster package. Only that is timed."""
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(table).to_csv(Path(folder, "x.csv"), index=False)
        script = (
            'library(cluster); x <- read.csv("x.csv", stringsAsFactors = TRUE);'
            f'time <- system.time(y <- {expression})[["elapsed"]]; writeBin(c(time, as.numeric(y)), "y.bin")'
        )
        subprocess.run(["Rscript", "-e", script], cwd=folder, check=True)
        values = np.fromfile(Path(folder, "y.bin"))
    return SelfTimed(float(values[0]), values[1:])


def loopback(size):
    """A function that sends `size` ready bytes to a reused buffer over a bare loopback socket."""
    payload, buffer = b"\1" * size, memoryview(bytearray(b"\0") * size)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sender, receiver = socket.create_connection(listener.getsockname()), listener.accept()[0]

    def transfer():
        thread = threading.Thread(target=sender.sendall, args=(payload,))
        thread.start()
        received = 0
        while received < size:
            received += receiver.recv_into(buffer[received:])
        thread.join()

    return transfer
