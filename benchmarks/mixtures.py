"""Mixtures: thirty iterations from one start, against the fastest library in process."""

import warnings

import numpy as np
import orjson
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from stepmix.stepmix import StepMix

from benchmarks.harness import Job
from benchmarks.tables import on_every_kind
from tests.support import arrow_bytes

ITERATIONS = 30
PATH = f"/mixture?n_init=1&tol=0&max_iter={ITERATIONS}&quality=[]"


def against(name, model, rows, path, table, target):
    """The two start from different points, so ours must be at least as likely, to a thousandth for each row."""

    def peer():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return model.fit(rows)

    def check(response, fit):
        answer = orjson.loads(response)
        assert answer["iterations"] == fit.n_iter_ == ITERATIONS
        assert answer["log_likelihood"] / len(rows) >= fit.score(rows) - 1e-3

    return Job(path, arrow_bytes(table), {name: peer}, check, target)


def gaussian(rows):
    model = GaussianMixture(8, tol=0, max_iter=ITERATIONS, random_state=0)
    return against("scikit-learn", model, rows, f"{PATH}&k=8&covariance=full", rows, 10)


def latent_classes():
    rng = np.random.default_rng(0)
    thresholds = rng.dirichlet(np.ones(5), size=(5, 20)).cumsum(axis=2)[:, :, :-1]
    codes = (rng.random((20_000, 20, 1)) > thresholds[rng.integers(5, size=20_000)]).sum(axis=2)
    table = {f"q{place}": np.array(list("abcde"))[column] for place, column in enumerate(codes.T)}
    model = StepMix(
        5, measurement="categorical", abs_tol=0, max_iter=ITERATIONS, random_state=0, progress_bar=0
    )
    return against("StepMix", model, codes, f"{PATH}&k=5", table, 5)


JOBS = {
    "full mixture, 100,000 × 10, k 8": on_every_kind(lambda rows: gaussian(rows(100_000, 10, 8))),
    "latent classes, 20,000 × 20, k 5": latent_classes,
}
