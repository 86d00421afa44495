"""Warnings and choices for a reader who has never seen the API, and so knows no option by its name."""

import re
from typing import NamedTuple

from agrupa.analyses.choices import Choice
from agrupa.context import Notice
from agrupa.methods.registry import METHODS

# These bear on whether the verdict can be believed.
_BESIDE_THE_VERDICT = {
    "ambiguous_cut", "below_min_size", "collapsed_cluster", "empty_cluster", "k_at_limit", "missing_code",
    "not_converged", "possible_codes", "possible_coordinates", "possible_id", "possible_weights", "rows_dropped",
    "scale_dominance", "tiny_cluster", "units_changed",
}  # fmt: skip
# These are about figures that the report does not show, or that its plots' titles explain.
_NOT_SHOWN = re.compile(
    r"^(undefined_value|quality_skipped) |^columns_set_aside MANOVA|^sampled The [\w ]+ plot shows"
)
_REWORDED = {
    "`min_size`": "the size that was asked for",
    "`previous`": "the previous model",
    "`stability`": "The test of stability",
    "`stray_cells` settled": "these cells were no plain numbers:",
    "`distances` was": "The file was",
    "so `log_likelihood` and `bic` flatter the fit": "so the model fits less well than it seems to",
    "`k_range`": "the range that was asked for",
}
_FIELD = re.compile(r"`[a-z_]+`")
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`])")
_TOPICS = {
    "features": "Columns used",
    "k": "Number of clusters",
    "metric": "Distance",
    "missing": "Empty cells",
    "scale": "Scaling",
    "encode": "Categories",
    "columns": "Balance",
    "components": "Principal components",
}
_VALUES = {
    "method": {name: method.title for name, method in METHODS.items()},
    "metric": {"euclidean": "Euclidean", "gower": "Gower's", "precomputed": "As given"},
    "missing": {
        "auto": "Kept",
        "drop": "Rows left out",
        "mean": "Filled in",
        "zero": "Read as 0",
        "error": "None",
    },
    "scale": {
        "zscore": "Standard deviation",
        "range": "Range",
        "robust": "Interquartile range",
        "none": "None",
    },
    "transform": {"auto": "Long tails drawn in", "log": "Logarithm", "rank": "Ranks", "none": "None"},
    "encode": {
        "onehot": "A yes-or-no column for each level",
        "dummy": "A yes-or-no column for each level but the last",
    },
}


def plain(message: str) -> str:
    """Without the sentences that tell a programmer which option to set."""
    for words, plainer in _REWORDED.items():
        message = message.replace(words, plainer)
    return " ".join(sentence for sentence in _SENTENCE_END.split(message) if not _FIELD.search(sentence))


class Remarks(NamedTuple):
    """`cautions` belong beside the verdict, and `notes` at the end."""

    cautions: list[str]
    notes: list[str]


def remarks(warnings: list[Notice]) -> Remarks:
    """The warnings that concern a reader of the report."""
    found = Remarks([], [])
    for code, message in dict.fromkeys((warning.code, warning.message) for warning in warnings):
        if not _NOT_SHOWN.search(f"{code} {message}") and (words := plain(message)):
            (found.cautions if code in _BESIDE_THE_VERDICT else found.notes).append(words)
    return found


def choice_in_words(choice: Choice) -> tuple[str, str, str]:
    """Its topic, what was chosen, and why."""
    value = _VALUES.get(choice.option, {}).get(choice.value, choice.value)
    if choice.option == "linkage":
        value = value.capitalize()
    reason = plain(choice.reason.removeprefix(f"k = {choice.value}: "))
    return _TOPICS.get(choice.option, choice.option.capitalize()), value, reason[:1].upper() + reason[1:]
