"""The likeliest grouping where groups overlap: of many mixtures, the one that the others and the neighbours back.

No one model, scaling or information criterion is right on most real tables, but wrong answers seldom agree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from agrupa.evaluate.structure.graph import Graph
from agrupa.evaluate.structure.labelings import agreement, mixture_search, renumbered, settled
from agrupa.evaluate.structure.sample import Sample
from agrupa.evaluate.structure.views import Candidate, View, indicators, reduced, seen, sphered
from agrupa.kernels.distances.coordinates import leading_scores
from agrupa.kernels.jit import Indices, Matrix
from agrupa.kernels.mixture.model import COVARIANCES, FULL, TIED
from agrupa.kernels.mixture.search import Search
from agrupa.kernels.partition.seeds import squares_space
from agrupa.kernels.partition.sweep import quick_labelings
from agrupa.methods.mixture_fitting import Scoring, weighing_of
from agrupa.parallel import parallel_map

MOST_ROWS = 1_200
_NEIGHBOURS = 10
# A cluster's own covariance has a parameter for every pair of columns, so wider tables go by their components.
_MOST_COLUMNS = 15
COMPONENTS = 12
# Neighbours and starts are found in this many dimensions at most.
_MOST_COORDINATES = 64
# Categories look the same in every view, so alone they get this many sets of starts.
_TRIES_OF_CATEGORIES = 3
# Rough nanoseconds for each row in the fits of one view at one k.
_ROW_WORK = 10_000


class Fit(NamedTuple):
    """A mixture's clusters, AIC3 (Bozdogan 1994) in its own view, and score.

    `certainty` is the mean of its rows' highest probabilities.
    """

    candidate: Candidate
    aic3: float
    certainty: float
    score: float = 0


@dataclass(frozen=True)
class _Setting:
    """The sample in one view: coordinates to start from, and a search for each covariance."""

    view: View
    guides: list[Matrix]
    # The principal components of any categories.
    axes: Matrix | None
    searches: list[Search]
    components: int | None

    @classmethod
    def of(cls, sample: Sample, view: View) -> "_Setting":
        numbers = seen(sample.numbers, view)
        joined = np.hstack([numbers, indicators(sample.codes)])
        guides = [np.ascontiguousarray(reduced(joined - joined.mean(axis=0), _MOST_COORDINATES))]
        components = min(COMPONENTS, len(sample) - 1) if numbers.shape[1] > _MOST_COLUMNS else None
        numbers = reduced(numbers, components or _MOST_COLUMNS)
        if numbers.size:
            guides.append(sphered(numbers))
        coded = indicators(sample.codes)
        axes = leading_scores(coded - coded.mean(axis=0), _MOST_COORDINATES) if coded.size else None
        kinds = (TIED, FULL) if numbers.size else (TIED,)
        return cls(
            view, guides, axes, [mixture_search(numbers, sample.codes, kind) for kind in kinds], components
        )

    def fits(self, k: int, rng: np.random.Generator) -> list[Fit]:
        guides = self.guides
        if self.axes is not None:
            # k classes differ along k − 1 axes at most. On all of them, k-means tends to split by one category.
            widths = {k - 1, (k + 1) // 2}
            guides = [*guides, *(np.ascontiguousarray(self.axes[:, :width]) for width in sorted(widths))]
        starts = [quick_labelings(squares_space(guide), [k], rng)[0] for guide in guides]
        found = []
        for search in self.searches:
            likeliest = max((settled(search, labels, k) for labels in starts), key=lambda run: run.score)
            posterior = search.observations.posterior(likeliest.parameters, with_probabilities=True)
            finder = COVARIANCES[search.limits.covariance]
            candidate = Candidate(renumbered(posterior.labels), self.view, finder, components=self.components)
            layout = search.observations.layout
            free_levels = int(layout.starts[-1]) - len(layout.categories)
            criterion = Scoring(weighing_of(len(candidate.labels)), 0, free_levels).criterion(likeliest)
            aic3 = 3 * criterion.parameters - 2 * criterion.log_likelihood
            found.append(Fit(candidate, aic3, float(posterior.probabilities.max(axis=1).mean())))
        return found


class Consensus:
    """For the first rows of a sample."""

    def __init__(self, sample: Sample, views: list[View], least_share: float) -> None:
        self._count = len(sample)
        self._least_size = max(least_share * len(sample), 1)
        if not sample.numbers.size:
            views = views[:1] * _TRIES_OF_CATEGORIES
        work = _ROW_WORK * len(sample)
        self._settings = parallel_map(lambda view: _Setting.of(sample, view), views, work)
        self._graphs = parallel_map(lambda own: Graph.of(own.guides[0], _NEIGHBOURS), self._settings, work)

    def _score(self, labels: Indices, rivals: list[Fit]) -> float:
        backing = np.mean([agreement(labels, rival.candidate.labels) for rival in rivals])
        return float(backing + np.mean([graph.cohesion(labels) for graph in self._graphs]))

    def ranked(self, ks: Sequence[int], rng: np.random.Generator) -> list[Fit]:
        """The fits at these ks that have no cluster empty or too small, with their scores."""

        def scored(task: tuple[int, np.random.Generator]) -> list[Fit]:
            k, own_rng = task
            fits = [fit for setting in self._settings for fit in setting.fits(k, own_rng)]
            usable = [
                fit
                for fit in fits
                if np.bincount(fit.candidate.labels, minlength=k).min() >= self._least_size
            ]
            return [fit._replace(score=self._score(fit.candidate.labels, fits)) for fit in usable]

        tasks = list(zip(ks[::-1], rng.spawn(len(ks)), strict=True))
        work = _ROW_WORK * self._count * len(ks) * len(self._settings)
        return [fit for part in parallel_map(scored, tasks, work, "models")[::-1] for fit in part]
