"""Seeded tables with and without groups."""

import numpy as np

RATINGS = np.array(["never", "seldom", "sometimes", "often", "always"])


def _centres(rng, k, columns, apart):
    """The most evenly spread of a few draws, with the nearest two `apart`."""
    draws = rng.uniform(size=(200, k, columns)) if k > 8 else rng.normal(size=(200, k, columns))
    gaps = np.linalg.norm(draws[:, :, None] - draws[:, None], axis=3)[:, *np.triu_indices(k, 1)]
    evenness = np.minimum(gaps.min(axis=1) / gaps.max(axis=1), 1 / 8)
    return draws[evenness.argmax()] * apart / gaps[evenness.argmax()].min()


def planted(rng, rows, columns, k, apart):
    """Unit Gaussians of unequal sizes, whose nearest two centres are `apart` SDs from each other."""
    centres = _centres(rng, k, columns, apart)
    shares = rng.uniform(1, 3, k)
    labels = rng.choice(k, rows, p=shares / shares.sum())
    return rng.normal(size=(rows, columns)) + centres[labels], labels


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


def _rotation(rng, p):
    return np.linalg.qr(rng.normal(size=(p, p)))[0]


def _stretched(rng, n, p):
    return rng.normal(size=(n, p)) * np.geomspace(8, 1, p) @ _rotation(rng, p)


def _correlated(rng, n, p):
    loadings = rng.normal(size=(max(p // 3, 1), p))
    numbers = rng.normal(size=(n, len(loadings))) @ loadings + rng.normal(size=(n, p))
    return numbers / numbers.std(axis=0)


def _dummies(rng, n):
    return {
        f"area{level}": ticks for level, ticks in enumerate(np.eye(4, dtype=int)[rng.integers(4, size=n)].T)
    }


def _with_codes(rng, numbers):
    return np.where(rng.random(numbers.shape) < 0.04, -99, numbers)


def _one_trait(rng, n, p):
    """Answers from 0 to 4."""
    loading = rng.uniform(0.5, 0.9)
    latent = loading * rng.normal(size=(n, 1)) + np.sqrt(1 - loading**2) * rng.normal(size=(n, p))
    return np.clip(np.rint(2 + rng.uniform(-0.6, 0.6, p) + 1.1 * latent), 0, 4).astype(int)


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
    "correlated log-normal": lambda rng, n, p: as_columns(
        np.exp(rng.uniform(0.5, 1.2) * _correlated(rng, n, p))
    ),
    "strongly log-normal": lambda rng, n, p: as_columns(rng.lognormal(0, 1.3, (n, p))),
    "counts": lambda rng, n, p: as_columns(rng.poisson(np.exp(1 + 0.8 * _correlated(rng, n, p)))),
    "mostly zeros": lambda rng, n, p: as_columns(rng.lognormal(4, 1, (n, p)) * (rng.random((n, p)) < 0.5)),
    "heavy tails": lambda rng, n, p: as_columns(
        _correlated(rng, n, p) / np.sqrt(rng.chisquare(3, (n, 1)) / 3)
    ),
    "slanted box": lambda rng, n, p: as_columns(
        rng.random((n, p)) * np.geomspace(4, 1, p) @ _rotation(rng, p)
    ),
    "ratings as words": lambda rng, n, p: as_columns(RATINGS[rng.integers(5, size=(n, p))]),
    "dummies": lambda rng, n, p: as_columns(rng.normal(size=(n, p))) | _dummies(rng, n),
    "repeated rows": lambda rng, n, p: as_columns(rng.normal(size=(n // 3, p))[rng.integers(n // 3, size=n)]),
    "missing codes": lambda rng, n, p: as_columns(_with_codes(rng, rng.integers(1, 6, (n, p)))),
    "independent categories": lambda rng, n, p: {f"c{i}": words(rng.integers(3, size=n)) for i in range(p)},
}


# These may be called weak. Their ordinal form is the words, with levels declared.
ONE_TRAIT = {
    "numbers": lambda rng, n, p: as_columns(_one_trait(rng, n, p) + 1),
    "words": lambda rng, n, p: as_columns(RATINGS[_one_trait(rng, n, p)]),
    "unknown words": lambda rng, n, p: as_columns(words(_one_trait(rng, n, p))),
}


def as_ordinals(table):
    return [{"name": name, "type": "ordinal", "levels": RATINGS.tolist()} for name in table]


def _with_scatter(rng, n, p, k, scatter):
    """Groups 7 SDs apart, whose rows scatter with unit variance in another way."""
    labels = rng.integers(k, size=n)
    return as_columns(_centres(rng, k, p, 7)[labels] + scatter(labels)), labels


def _each_its_own_way(rng, labels, p):
    shapes = np.array(
        [np.geomspace(1, 0.25, p)[:, None] * _rotation(rng, p) for _ in range(labels.max() + 1)]
    )
    return np.einsum("ij,ijk->ik", rng.normal(size=(len(labels), p)), shapes[labels])


def _counts(rng, n, p, k):
    """Twice the root of a count has an SD of about 1."""
    labels = rng.integers(k, size=n)
    centres = _centres(rng, k, p, 7)
    return as_columns(rng.poisson(np.square((centres - centres.min(axis=0)) / 2 + 1)[labels])), labels


def _answers(rng, n, p, k):
    """From 0 to 4. Any two groups lean to opposite ends on two questions or more."""
    k = min(k, 5)
    p = max(p, 5)
    while True:
        leanings = rng.choice([0.5, 3.5], (k, p))
        if (np.abs(leanings[:, None] - leanings).sum(axis=2)[np.triu_indices(k, 1)] >= 6).all():
            break
    labels = rng.integers(k, size=n)
    return np.clip(np.rint(leanings[labels] + 0.55 * rng.normal(size=(n, p))), 0, 4).astype(int), labels


def _then(table_and_labels, change):
    table, labels = table_and_labels
    return as_columns(change(table)), labels


def _seven(rng, n, p, k, change):
    return _then(planted(rng, n, p, k, 7), change)


def _repeated(rng, n, p, k):
    numbers, labels = planted(rng, n, p, k, 7)
    rows = np.repeat(np.arange(n), rng.integers(1, 5, n))
    return as_columns(numbers[rows]), labels[rows]


def _many(rng, n, p, _):
    k = int(rng.integers(11, 31))
    return _numeric(rng, max(n, 20 * k), p, k, 7)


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

# Groups 7 SDs apart, in forms that need /analyze's own choices.
HIDDEN_GROUPS = {
    "11 to 30 groups": _many,
    "log-normal": lambda rng, n, p, k: _seven(rng, n, p, k, lambda x: np.exp(x / max(2, x.std()))),
    "skewed within": lambda rng, n, p, k: _with_scatter(
        rng, n, p, k, lambda _: rng.gamma(2, 0.5**0.5, (n, p))
    ),
    "heavy tails": lambda rng, n, p, k: _with_scatter(
        rng, n, p, k, lambda _: rng.standard_t(3, (n, p)) / 3**0.5
    ),
    "counts": _counts,
    "ratings": lambda rng, n, p, k: _then(_answers(rng, n, p, k), lambda answers: answers + 1),
    "ratings as words": lambda rng, n, p, k: _then(_answers(rng, n, p, k), RATINGS.take),
    "ratings as unknown words": lambda rng, n, p, k: _then(_answers(rng, n, p, k), words),
    "ratings with missing codes": lambda rng, n, p, k: _then(
        _answers(rng, n, 2 * p, k), lambda answers: _with_codes(rng, answers + 1)
    ),
    "beside dummies": lambda rng, n, p, k: _numeric(
        rng, n, p, k, 7, lambda rng, x: as_columns(x) | _dummies(rng, n)
    ),
    "repeated rows": _repeated,
    "beside noise columns": lambda rng, n, p, k: _seven(
        rng, n, p, k, lambda x: np.hstack([x, rng.normal(size=(n, rng.integers(3, 16)))])
    ),
    "beside log-normal columns": lambda rng, n, p, k: _seven(
        rng, n, p, k, lambda x: np.hstack([x, rng.lognormal(size=(n, 4))])
    ),
    "stretched alike": lambda rng, n, p, k: _seven(
        rng, n, p, k, lambda x: x * np.geomspace(6, 1, p) @ _rotation(rng, p)
    ),
    "stretched each its own way": lambda rng, n, p, k: _with_scatter(
        rng, n, p, k, lambda labels: _each_its_own_way(rng, labels, p)
    ),
}
