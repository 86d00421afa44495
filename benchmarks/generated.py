"""Seeded tables with and without groups."""

import numpy as np


def planted(rng, rows, columns, k, apart):
    """Unit Gaussians of unequal sizes, whose nearest two centres are `apart` SDs from each other."""
    while True:
        centres = rng.normal(size=(k, columns))
        gaps = np.linalg.norm(centres[:, None] - centres, axis=2)[np.triu_indices(k, 1)]
        if gaps.min() > gaps.max() / 8:
            break
    shares = rng.uniform(1, 3, k)
    labels = rng.choice(k, rows, p=shares / shares.sum())
    return rng.normal(size=(rows, columns)) + (centres * apart / gaps.min())[labels], labels


def as_columns(numbers):
    return {f"x{place}": column for place, column in enumerate(numbers.T)}


def words(codes):
    return np.array(list("abcdeghk"))[codes]


def coin_flips(rng, rows):
    return {"coin": words(rng.integers(2, size=rows)), "toss": words(rng.integers(2, size=rows))}


def telling_categories(rng, labels, k, count, purity):
    """Each gives a row's group with probability `purity`, and is random otherwise."""
    return {
        f"c{place}": words(
            np.where(
                rng.random(len(labels)) < purity,
                rng.permutation(k)[labels],
                rng.integers(k, size=len(labels)),
            )
        )
        for place in range(count)
    }


def _stretched(rng, n, p):
    return rng.normal(size=(n, p)) * np.geomspace(8, 1, p) @ np.linalg.qr(rng.normal(size=(p, p)))[0]


def _with_outliers(rng, numbers):
    numbers[:3] = numbers.mean(axis=0) + 15 * numbers.std(axis=0) + rng.normal(size=(3, numbers.shape[1]))
    return as_columns(numbers)


NO_GROUPS = {
    "uniform": lambda rng, n, p: as_columns(rng.random((n, p))),
    "round Gaussian": lambda rng, n, p: as_columns(rng.normal(size=(n, p))),
    "stretched Gaussian": lambda rng, n, p: as_columns(_stretched(rng, n, p)),
    "log-normal": lambda rng, n, p: as_columns(rng.lognormal(0, 0.5, (n, p))),
    "gamma": lambda rng, n, p: as_columns(rng.gamma(2, size=(n, p))),
    "ratings": lambda rng, n, p: as_columns(rng.integers(1, 6, (n, p))),
    "Gaussian with outliers": lambda rng, n, p: _with_outliers(rng, rng.normal(size=(n, p))),
    "noise and coin flips": lambda rng, n, p: as_columns(rng.normal(size=(n, p))) | coin_flips(rng, n),
    "independent categories": lambda rng, n, p: {f"c{i}": words(rng.integers(3, size=n)) for i in range(p)},
}


def _mixed(rng, n, p, k, apart, count, purity):
    numbers, labels = planted(rng, n, p, k, apart)
    return as_columns(numbers) | telling_categories(rng, labels, k, count, purity) | coin_flips(
        rng, n
    ), labels


def _numeric(rng, n, p, k, apart, finish=lambda rng, numbers: as_columns(numbers)):
    numbers, labels = planted(rng, n, p, k, apart)
    return finish(rng, numbers), labels


GROUPS = {
    "8 SDs apart": lambda rng, n, p, k: _numeric(rng, n, p, k, 8),
    "5 SDs apart": lambda rng, n, p, k: _numeric(rng, n, p, k, 5),
    "with outliers": lambda rng, n, p, k: _numeric(rng, n, p, k, 8, _with_outliers),
    "with coin flips": lambda rng, n, p, k: _mixed(rng, n, p, k, 8, 0, 0),
    "mixed, numbers tell most": lambda rng, n, p, k: _mixed(rng, n, p, k, 7, 2, 0.7),
    "mixed, categories tell most": lambda rng, n, p, k: _mixed(rng, n, p, k, 1.5, 5, 0.85),
}
