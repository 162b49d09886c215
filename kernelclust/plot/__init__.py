"""The plots of the report. Each takes a fitted clusterer and a matplotlib `ax`, and returns that `ax`.

Where a plot takes X, that is the X which the model was fitted on. `names` are the clusters' names.
"""

from kernelclust.plot.charts import annotation, cluster_sizes, curve, markers, view_weights
from kernelclust.plot.evidence import consensus, levels, stability
from kernelclust.plot.samples import confidence, embedding, kernel
from kernelclust.plot.splits import tree

__all__ = [
    "annotation",
    "cluster_sizes",
    "confidence",
    "consensus",
    "curve",
    "embedding",
    "kernel",
    "levels",
    "markers",
    "stability",
    "tree",
    "view_weights",
]
