"""Each cluster in a line, in the units of the user's tables."""

import attrs
import numpy as np

from kernelclust.explain.markers import salience, strongest
from kernelclust.explain.profiles import Profiles

_TRAITS = 4
_CONSIDERED = 30  # of each view's columns
_FAINT = 0.4  # of the strongest trait's effect


@attrs.frozen
class Trait:
    view: str
    feature: str
    means: tuple[float, float]
    """Inside the cluster, and outside."""
    is_share: bool
    effect: float
    n_samples: int
    fold_change: float
    expressed: float
    """For counts, the share of the cluster that has any; otherwise NaN."""

    @property
    def texts(self) -> list[str]:
        return list(map(percent, self.means)) if self.is_share else amounts(*self.means)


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
    comma = "," * (power > 3)  # four digits may be a year
    texts = [
        f"{v:z{comma}.{places + 2 * (0.01 < abs(v) * 10**places < 0.5)}f}" for v in values
    ]  # little is not 0
    return [text.replace("-", "−") for text in texts]


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return "<1%" if 1e-9 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:z.0%}"


def traits(profiles: Profiles, cluster: int) -> list[Trait]:
    """What most sets the cluster apart; of a column of categories, one level."""
    found: dict[tuple[str, str], Trait] = {}
    for view in profiles.telling_views:
        own = profiles.contrasts[view.name]
        columns = strongest(salience(own.effects[[cluster]]), _CONSIDERED)
        columns = columns[own.effects[cluster, columns] != 0]
        for column, title in zip(columns, profiles.titles(view, columns), strict=True):
            is_share, effect = own.is_share[column], own.effects[cluster, column]
            source, equals, level = title.partition("=") if is_share else (title, "", "")
            means = own.inside[cluster, column], own.outside[cluster, column]
            title = f"{source}: {level}" if source and equals else title
            counted = own.fold_changes[cluster, column], own.expressed[0][cluster, column]
            trait = Trait(
                view.name, title, means, is_share, effect, int(own.support[cluster, column]), *counted
            )
            found.setdefault((view.name, source), trait)
    best = sorted(found.values(), key=lambda trait: -salience(trait.effect))[:_TRAITS]
    best = [trait for trait in best if salience(trait.effect) >= _FAINT * salience(best[0].effect)]
    return sorted(best, key=lambda trait: trait.effect < 0)
