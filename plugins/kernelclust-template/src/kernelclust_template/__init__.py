"""One part of each kind. Keep the files that you need, and list their classes below."""

from kernelclust import hookimpl
from kernelclust_template.combiner import Anova
from kernelclust_template.kernel import Spearman
from kernelclust_template.member import DensityPeaks
from kernelclust_template.method import KMedoids
from kernelclust_template.preparation import Angles
from kernelclust_template.reader import MothurShared
from kernelclust_template.search import Exchange
from kernelclust_template.solver import ActiveSet
from kernelclust_template.weighting import Diffusion


@hookimpl
def kernelclust_parts() -> list[type]:
    return [MothurShared, Angles, Spearman, Anova, ActiveSet, Exchange, Diffusion, KMedoids, DensityPeaks]
