"""The usual baselines of multi-view clustering, as methods of kernelclust."""

from kernelclust import hookimpl
from kernelclust_baselines.coregularized import CoRegularized
from kernelclust_baselines.fusion import SimilarityNetworkFusion
from kernelclust_baselines.late_fusion import LateFusion
from kernelclust_baselines.mkkm import LocalizedSimpleMKKM, RegularizedMKKM


@hookimpl
def kernelclust_parts() -> list[type]:
    return [SimilarityNetworkFusion, CoRegularized, RegularizedMKKM, LocalizedSimpleMKKM, LateFusion]
