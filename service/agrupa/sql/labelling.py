"""The query that labels a table's rows as /assign does."""

from collections.abc import Sequence

from agrupa.methods.exemplars import Exemplars
from agrupa.methods.mixture_predictor import MixturePredictor
from agrupa.methods.predictors import TIE, Predictor, Prototypes
from agrupa.prepare.measuring import Measuring
from agrupa.prepare.steps import Preprocessor
from agrupa.schemas.model import Model
from agrupa.sql import terms
from agrupa.sql.cells import read_cells
from agrupa.sql.distances import distance
from agrupa.sql.mixtures import surprises
from agrupa.sql.points import points_of
from agrupa.sql.query import Query, inexpressible

# Stands in for an undefined distance, since dialects differ on the least of values of which one is NULL.
_UNDEFINED = 1e300


def _expressible(predictor: Predictor) -> Prototypes | MixturePredictor:
    if (
        isinstance(predictor, Exemplars)
        and predictor.radii is None
        and len(predictor.members.points) == predictor.k
    ):
        return predictor.members
    if isinstance(predictor, Prototypes | MixturePredictor):
        return predictor
    raise inexpressible(
        "This model follows its clusters' shapes by many training rows, which one query cannot hold."
    )


def cluster_of(
    query: Query, model: Model, preprocessor: Preprocessor, predictor: Predictor, numbers: Sequence[int]
) -> str:
    """The value that holds the number of a row's cluster, or NULL where /assign would give it none."""
    predictor = _expressible(predictor)
    cells, has_gaps = read_cells(query, model)
    point, has_gaps = points_of(query, model, preprocessor, cells, has_gaps)
    if isinstance(predictor, MixturePredictor):
        found = iter(surprises(query, cells, point, predictor, has_gaps))
        tie = 0.0
    else:
        metric = preprocessor.step(Measuring).metric
        found = (distance(query, point, prototype, metric, has_gaps) for prototype in predictor.points)
        tie = TIE
    scores = [query.let(terms.or_else(score, _UNDEFINED)) for score in found]
    least = query.let(terms.least(scores))
    branches = [(terms.any_of([*query.faults, terms.at_most(_UNDEFINED, least)]), None)]
    for score, label in zip(scores, predictor.labels.tolist(), strict=True):
        branches.append((terms.at_most(score, terms.times(least, 1 + tie)), numbers[label]))
    return query.let(terms.case(branches))
