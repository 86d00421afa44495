"""How often `k: "auto"` sees groups that are not there, and misses those that are."""

import sys

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.client import Client
from benchmarks.generated import GROUPS, NO_GROUPS
from tests.support import Server, arrow_bytes

PATHS = ["/analyze", "/kmedoids?k=auto&scale=zscore", "/hierarchical?k=auto&scale=zscore"]


def shapes(seed, count):
    for table in range(count):
        rng = np.random.default_rng([seed, table])
        yield rng, int(rng.choice([150, 300, 1000])), int(rng.choice([2, 3, 5, 10]))


def main(count=30, seed=0):
    print(
        "| Table | " + " | ".join(f"`{path.partition('?')[0]}`" for path in PATHS) + " |\n|---|---|---|---|"
    )
    with Server() as server:
        client = Client(server.port)
        for name, make in NO_GROUPS.items():
            bodies = [arrow_bytes(make(*shape)) for shape in shapes(seed, count)]
            wrong = [sum(client.answer(path, body)["k"] > 1 for body in bodies) for path in PATHS]
            print(f"| No groups: {name} | " + " | ".join(f"{n} false" for n in wrong) + " |", flush=True)
        for name, make in GROUPS.items():
            tables = [make(rng, n, p, int(rng.integers(2, 7))) for rng, n, p in shapes(seed, count)]
            cells = []
            for path in PATHS:
                answers = [(client.answer(path, arrow_bytes(table)), labels) for table, labels in tables]
                missed = sum(answer["k"] == 1 for answer, _ in answers)
                # The three planted outliers may take clusters of their own.
                other = sum(
                    sum(size > 3 for size in answer["sizes"]) != labels.max() + 1
                    for answer, labels in answers
                )
                agreement = np.mean(
                    [adjusted_rand_score(labels, answer["labels"]) for answer, labels in answers]
                )
                cells.append(f"{missed} missed, {other - missed} other k, ARI {agreement:.2f}")
            print(f"| Groups: {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
