from . import io as io, metrics as metrics, plot as plot, protocols as protocols, testing as testing
from .estimators.auto import AutoCluster as AutoCluster
from .estimators.centres import MVKKM as MVKKM, KernelKMeans as KernelKMeans, MVSpec as MVSpec, SimpleMKKM as SimpleMKKM
from .estimators.making import Clusterer as Clusterer, make as make
from .estimators.margin import MMC as MMC, RMKC as RMKC, IterSVR as IterSVR, MKLClassifier as MKLClassifier
from .estimators.objective import ratio_objective as ratio_objective
from .estimators.spectral import WeightedKernelPCA as WeightedKernelPCA
from .io.models import load as load, save as save
from .io.annotation import annotate as annotate
from .protocols import KernelclustWarning as KernelclustWarning
from .registry import available as available, hookimpl as hookimpl, part as part, register as register

__version__: str
