"""An analysis's verdict in plain words."""

from typing import Any

_CLARITY = {
    "strong": "They are clearly separated.",
    "moderate": "They are real, though they overlap somewhat.",
    "weak": "They overlap a good deal, so treat their borders with care.",
    "none": "They are no more distinct than those in data with no groups, so they are only convenient slices.",
}
_FIRM, _DISSOLVED = 0.75, 0.6


def summary(fields: dict[str, Any]) -> str:
    count, k, selection = fields["n"], fields["k"], fields["selection"]
    if k == 1 and selection:
        return f"No clusters: these {count:,} rows form one group. Any split of them would be arbitrary."
    if not selection:
        sentences = [
            f"The {count:,} rows were split into {k} cluster{'s' * (k > 1)}, as requested.",
            "Whether they are real was not tested.",
        ]
    else:
        sentences = [f"The {count:,} rows fall into {k} clusters.", _CLARITY[selection["structure"]]]
    jaccard = fields["stability"]["by_cluster"]
    if shaky := [str(cluster) for cluster, value in enumerate(jaccard) if value < _DISSOLVED]:
        sentences.append(f"Under resampling, these often dissolve: {', '.join(shaky[:20])}.")
    elif k > 1 and all(value >= _FIRM for value in jaccard):
        sentences.append("All of them hold under resampling.")
    return " ".join(sentences)
