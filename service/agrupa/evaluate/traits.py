"""What sets a cluster apart, column by column, in words."""

import numpy as np

from agrupa.evaluate.wording import in_words, share_in_words
from agrupa.schemas.clustering import CategoricalProfile, LevelShare, NumericProfile, Trait
from agrupa.tables.raw import as_text

_MOST_TRAITS = 5
# In SDs: a little more than what Cohen calls a small effect.
_NOTABLE_EFFECT = 0.25


def _known(value: float | None) -> float:
    return np.nan if value is None else value


def _trait_of_mean(profile: NumericProfile | CategoricalProfile, scale: str = "") -> Trait | None:
    effect = _known(profile.effect)
    if not abs(effect) >= _NOTABLE_EFFECT:
        return None
    own, overall = in_words([profile.mean, profile.overall_mean])
    text = f"{'high' if effect > 0 else 'low'} {profile.name} ({own} against {overall} overall{scale})"
    return Trait(column=profile.name, level=None, effect=effect, text=text)


def _categorical_trait(profile: CategoricalProfile) -> Trait | None:
    """That of a rating's mean; or of the level whose share is most above the overall one, in SDs of its indicator."""
    if profile.scale:
        return _trait_of_mean(profile, f", {profile.scale}")

    def excess(level: LevelShare) -> float:
        return _known(level.share) - _known(level.overall_share)

    top = max((level for level in profile.levels if excess(level) > 0), key=excess, default=None)
    if top is None:
        return None
    overall = _known(top.overall_share)
    effect = excess(top) / (overall * (1 - overall)) ** 0.5
    shares = f"{share_in_words(top.share)} against {share_in_words(overall)} overall"
    text = f"{profile.name} is {as_text(top.level)} ({shares})"
    return (
        Trait(column=profile.name, level=top.level, effect=effect, text=text)
        if effect >= _NOTABLE_EFFECT
        else None
    )


def traits(numeric: list[NumericProfile], categorical: list[CategoricalProfile]) -> list[Trait]:
    """The strongest first. Numbers and levels compete on one scale: the difference from the whole, in its SDs."""
    candidates = [*map(_trait_of_mean, numeric), *map(_categorical_trait, categorical)]
    return sorted(filter(None, candidates), key=lambda trait: -abs(trait.effect))[:_MOST_TRAITS]
