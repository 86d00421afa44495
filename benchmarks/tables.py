"""Tables for timing, of each kind that helps or hinders a search: separated, overlapping, ungrouped and real."""

from functools import partial

import numpy as np
from sklearn.datasets import load_digits

from tests.support import blobs

LATENT = 40


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def separated(count, width, k=10):
    return blobs(count, width, k, seed=count + width)[0]


def overlapping(count, width, k=10):
    """Centres lie about three SDs apart, whatever the width."""
    return blobs(count, width, k, spread=2 / np.sqrt(width), seed=count + width)[0]


def ungrouped(count, width, k=None):
    return blobs(count, width, 1, spread=0, seed=count + width)[0]


def embeddings(count, width, k=60):
    """Unit vectors: overlapping topics in some latent dimensions, projected up, with noise in every column."""
    rng = np.random.default_rng(count + width)
    latent, _ = blobs(count, LATENT, k, spread=0.8, seed=count + width)
    signal = unit(latent @ rng.normal(size=(LATENT, width)))
    return unit(signal + 0.5 * rng.normal(size=(count, width)) / np.sqrt(width))


def term_weights(count, width, k=20):
    """TF-IDF vectors of short documents, whose topics each draw words by Zipf's law. Most cells are 0."""
    rng = np.random.default_rng(count + width)
    zipf = 1 / np.arange(1, width + 1)
    topics = np.array([zipf + rng.permutation(zipf) for _ in range(k)])
    topics /= topics.sum(axis=1, keepdims=True)
    counts = rng.multinomial(1 + rng.poisson(20, count), topics[rng.integers(k, size=count)])
    return unit(counts * (1 + np.log((1 + count) / (1 + (counts > 0).sum(axis=0)))))


def digits():
    """The real table that ships with scikit-learn: 1,797 × 64, by E. Alpaydin and C. Kaynak."""
    return load_digits().data


def on_every_kind(make, *others):
    """A row of a benchmark. `make` gets a function from a shape to a table of some kind, and gives the job."""
    return {kind.__name__: partial(make, kind) for kind in (*others, separated, overlapping, ungrouped)}
