"""Each cluster in a line, in the units of the user's tables."""

import attrs
import numpy as np

from kernelclust.estimators._base.profiles import Profiles
from kernelclust.views.markers import strongest

_TRAITS = 4
_CONSIDERED = 30  # of each view's columns
_FAINT = 0.4  # of the strongest trait's effect


@attrs.frozen
class Trait:
    view: str
    feature: str
    inside: str
    outside: str
    effect: float


def amounts(*values: float, digits: int = 2) -> list[str]:
    """To one last place: with so many digits of the largest, and more if it takes more to tell them apart."""
    largest, gap = np.abs(values).max(), np.ptp(values)
    if not largest:
        return ["0"] * len(values)
    power = int(np.floor(np.log10(largest)))
    digits = int(np.clip(power - np.floor(np.log10(gap / 3)) + 1 if gap else 0, digits, 12))
    if not -5 < power < 12:
        return [f"{value:.{digits - 1}e}".replace("-", "−") for value in values]
    places = max(0, digits - power - 1)
    texts = [f"{v:z,.{places + 2 * (0.01 < abs(v) * 10**places < 0.5)}f}" for v in values]  # little is not 0
    return [text.replace("-", "−") for text in texts]


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return "<1%" if 1e-9 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:z.0%}"


def traits(profiles: Profiles, cluster: int) -> list[Trait]:
    """What most sets the cluster apart; of a column of categories, one level."""
    found: dict[tuple[str, str], Trait] = {}
    for view in profiles.telling_views:
        own = profiles.contrasts[view.name]
        columns = strongest(own.effects[[cluster]], _CONSIDERED)
        for column, title in zip(columns, profiles.titles(view, columns), strict=True):
            pair, effect = (
                (own.inside[cluster, column], own.outside[cluster, column]),
                own.effects[cluster, column],
            )
            if not effect:
                continue
            source, equals, level = title.partition("=") if own.is_share[column] else (title, "", "")
            inside, outside = list(map(percent, pair)) if own.is_share[column] else amounts(*pair)
            trait = Trait(
                view.name, f"{source}: {level}" if source and equals else title, inside, outside, effect
            )
            # What the samples are says more than what they are not.
            earlier = found.setdefault((view.name, source), trait)
            if earlier.effect < 0 < effect and effect > -earlier.effect / 2:
                found[view.name, source] = trait
    best = sorted(found.values(), key=lambda trait: -abs(trait.effect))[:_TRAITS]
    return [trait for trait in best if abs(trait.effect) >= _FAINT * abs(best[0].effect)]
