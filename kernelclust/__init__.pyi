from . import io as io
from . import metrics as metrics
from . import plot as plot
from . import protocols as protocols
from . import testing as testing
from .estimators.auto import AutoCluster as AutoCluster
from .estimators.centres import MVKKM as MVKKM
from .estimators.centres import KernelKMeans as KernelKMeans
from .estimators.centres import MVSpec as MVSpec
from .estimators.centres import SimpleMKKM as SimpleMKKM
from .estimators.making import Clusterer as Clusterer
from .estimators.making import make as make
from .estimators.margin import MMC as MMC
from .estimators.margin import RMKC as RMKC
from .estimators.margin import IterSVR as IterSVR
from .estimators.margin import MKLClassifier as MKLClassifier
from .estimators.objective import ratio_objective as ratio_objective
from .estimators.spectral import WeightedKernelPCA as WeightedKernelPCA
from .io.annotation import annotate as annotate
from .io.models import load as load
from .io.models import save as save
from .protocols import KernelclustWarning as KernelclustWarning
from .registry import available as available
from .registry import hookimpl as hookimpl
from .registry import part as part
from .registry import register as register

__version__: str
