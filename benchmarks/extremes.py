"""Awkward shapes, where we must never be slower than the peer plus the transfer plus 5 ms; and large ones."""

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from benchmarks.generated import as_columns
from benchmarks.harness import first_run, memory_cell, print_header, print_row, seconds, timed
from benchmarks.jobs import table
from benchmarks.peers import loopback, tree_peers
from tests.support import arrow_bytes

SHAPES = {
    "uniform noise, 5,000 × 20": lambda rng: rng.random((5_000, 20)),
    "many duplicates, 5,000 × 4": lambda rng: rng.random((50, 4))[rng.integers(50, size=5_000)],
    "integer grid, 4,913 × 3": lambda rng: rng.permutation(
        np.indices((17, 17, 17)).reshape(3, -1).T.astype(float)
    ),
    "0/1 rows, 5,000 × 30": lambda rng: rng.integers(2, size=(5_000, 30)).astype(float),
    "sorted rows, 5,000 × 16": lambda rng: np.sort(rng.random((5_000, 16)), axis=0),
    "widening gaps, 5,000 × 2": lambda rng: np.cumsum(np.arange(1.0, 5_001))[:, None] * [1, 0.5],
    "1 column, 5,000 rows": lambda rng: rng.normal(size=(5_000, 1)),
    "1,000 columns, 2,000 rows": lambda rng: rng.normal(size=(2_000, 1_000)),
    "50 rows × 5": lambda rng: rng.normal(size=(50, 5)),
    "precomputed, 4,000 rows": lambda rng: pdist(rng.normal(size=(4_000, 8))),
}
LINKAGES = ("ward", "single", "complete", "average", "centroid")


def _tasks(rows):
    """Each column of the table: its path, body and peers."""
    body, given = (
        (arrow_bytes(rows), "") if rows.ndim == 2 else (arrow_bytes({"d": rows}), "&distances=condensed")
    )
    for linkage in LINKAGES:
        yield f"/hierarchical?linkage={linkage}&quality=[]{given}", body, tree_peers(rows, linkage)
    if rows.ndim == 2:
        starts, labels = np.unique(rows, axis=0, return_index=True)[1][:8], np.arange(len(rows)) % 5
        fit = KMeans(8, init=rows[starts], n_init=1, tol=0).fit
        yield f"/kmeans?quality=[]&init_rows={','.join(map(str, starts))}", body, {"": lambda: fit(rows)}
        labelled = arrow_bytes(as_columns(rows) | {"group": labels})
        yield (
            "/validate?label_column=group&quality=silhouette",
            labelled,
            {"": lambda: silhouette_score(rows, labels)},
        )


def cliffs(server, client, only):
    print_header("Our time over the allowance", *LINKAGES, "k-means", "silhouette")
    for title, make in SHAPES.items():
        if only in title:
            cells = []
            for path, body, peers in _tasks(make(np.random.default_rng(0))):
                ours, response = timed(lambda: client.post(path, body), 0.5)  # noqa: B023
                allowed = (
                    min(timed(peer, 0.5)[0] for peer in peers.values())
                    + timed(loopback(len(body) + len(response)))[0]
                    + 0.005
                )
                cells.append(f"{ours / allowed:.2f}" + " **over**" * (ours > allowed))
            print_row(title, *cells, *["–"] * (len(LINKAGES) + 2 - len(cells)))


def _tree(linkage):
    return f"/hierarchical?linkage={linkage}&k=10&quality=[]"


LARGE = {
    "Ward, 1,000,000 × 3": (_tree("ward"), lambda part: table(1_000_000 // part, 3), "30 s, 1 GB"),
    "single, 1,000,000 × 3": (_tree("single"), lambda part: table(1_000_000 // part, 3), "30 s, 1 GB"),
    "complete, 100,000 × 10": (_tree("complete"), lambda part: table(100_000 // part, 10), "4 GB"),
    "average, 100,000 × 10": (_tree("average"), lambda part: table(100_000 // part, 10), "4 GB"),
    "k-means, 5,000,000 × 10, k 10": (
        "/kmeans?k=10&quality=[]",
        lambda part: table(5_000_000 // part, 10),
        "763 MiB",
    ),
    "k-medoids, 500,000 × 10, k 8": (
        "/kmedoids?k=8&quality=[]",
        lambda part: table(500_000 // part, 10),
        "–",
    ),
}


def large(server, client, only):
    print_header("Job", "Time", "MiB, peak / estimate", "Target", "A tenth of the rows", "Its MiB")
    for title, (path, make, target) in LARGE.items():
        if only in title:
            (tenth, _, *small), (whole, _, *big) = (
                first_run(server, client, path, arrow_bytes(make(part))) for part in (10, 1)
            )
            print_row(title, seconds(whole), memory_cell(*big), target, seconds(tenth), memory_cell(*small))
