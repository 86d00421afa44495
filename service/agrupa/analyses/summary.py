"""An analysis's verdict in plain words."""

from agrupa.schemas.clustering import ClusteringResponse, Stability

_CLARITY = {
    "strong": "They are clearly separated.",
    "moderate": "They are real, though they overlap somewhat.",
    "weak": "They overlap a good deal, so treat their borders with care.",
    "none": "They are no more distinct than those in data with no groups, so they are only convenient slices.",
}
# Hennig's guide to mean Jaccard similarities: stable from 0.75, and not to be trusted below 0.6.
_FIRM = 0.75
_DISSOLVED = 0.6
_MOST_NAMED = 20


def _under_resampling(stability: Stability) -> str | None:
    known = {cluster: value for cluster, value in enumerate(stability.by_cluster) if value is not None}
    if shaky := [str(cluster) for cluster, value in known.items() if value < _DISSOLVED]:
        return f"Under resampling, these often dissolve: {', '.join(shaky[:_MOST_NAMED])}."
    if len(known) > 1 and all(value >= _FIRM for value in known.values()):
        return "All of them hold under resampling."
    return None


def summary(answer: ClusteringResponse, was_requested: bool) -> str:
    """A few sentences on how many clusters there are, and how real."""
    if not was_requested and answer.k == 1:
        return f"No clusters: these {answer.n:,} rows form one group. Any split of them would be arbitrary."
    clusters = "1 cluster" if answer.k == 1 else f"{answer.k} clusters"
    if answer.selection:
        sentences = [f"The {answer.n:,} rows fall into {clusters}.", _CLARITY[answer.selection.structure]]
    else:
        source = "as requested" if was_requested else "where the method found them"
        sentences = [
            f"The {answer.n:,} rows were split into {clusters}, {source}.",
            "Whether they are real was not tested.",
        ]
    if answer.stability and (sentence := _under_resampling(answer.stability)):
        sentences.append(sentence)
    return " ".join(sentences)
