"""How often a verdict sees groups that are not there, and how often those that are get recovered."""

import argparse
import json
from urllib.parse import quote

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.client import Client
from benchmarks.generated import GROUPS, HIDDEN_GROUPS, NO_GROUPS, ONE_TRAIT, as_ordinals
from benchmarks.harness import print_header, print_row
from tests.support import Server, arrow_bytes

RECOVERED = 0.9


def shapes(seed, count):
    for table in range(count):
        rng = np.random.default_rng([seed, table])
        yield rng, int(rng.choice([150, 300, 1000])), int(rng.choice([2, 3, 5, 10, 20]))


def main(path, count, seed):
    with Server() as server:
        client = Client(server.port)

        def answer(table, is_ordinal=False):
            columns = f"&columns={quote(json.dumps(as_ordinals(table)))}" if is_ordinal else ""
            return client.answer(f"{path}{'&' if '?' in path else '?'}k=auto{columns}", arrow_bytes(table))

        kinds = [(name, make, False) for name, make in NO_GROUPS.items()]
        kinds += [(f"one trait, as {name}", make, False) for name, make in ONE_TRAIT.items()]
        kinds.append(("one trait, as ordinals", ONE_TRAIT["words"], True))
        print_header("No groups", "`none`", "`weak`", "`moderate` or `strong`")
        for name, make, is_ordinal in kinds:
            found = [
                answer(make(*shape), is_ordinal)["selection"]["structure"] for shape in shapes(seed, count)
            ]
            print_row(
                name, *(sum(own in words for own in found) for words in ("none", "weak", "moderate strong"))
            )

        kinds = [(name, make, False) for name, make in (GROUPS | HIDDEN_GROUPS).items()]
        kinds.append(("ratings as ordinals", HIDDEN_GROUPS["ratings as words"], True))
        print_header("Groups", f"ARI of {RECOVERED} or more", "Mean ARI")
        for name, make, is_ordinal in kinds:
            tables = [make(rng, n, p, int(rng.integers(2, 7))) for rng, n, p in shapes(seed, count)]
            scores = [
                adjusted_rand_score(labels, answer(own, is_ordinal)["labels"]) for own, labels in tables
            ]
            print_row(name, sum(score >= RECOVERED for score in scores), f"{np.mean(scores):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--path", default="/analyze", help="such as /kmeans?scale=zscore")
    parser.add_argument("--count", type=int, default=20, help="tables of each kind")
    parser.add_argument("--seed", type=int, default=100)
    main(**vars(parser.parse_args()))
