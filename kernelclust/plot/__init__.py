"""The plots of the report. Each takes a fitted clusterer and a matplotlib `ax`, and returns that `ax`.

Where a plot takes X, that is the X which the model was fitted on. `names` are the clusters' names.
"""

from kernelclust.plot.charts import annotation, cluster_sizes, curve, markers, view_weights
from kernelclust.plot.evidence import consensus, levels, stability
from kernelclust.plot.heat import heatmap
from kernelclust.plot.outcomes import survival
from kernelclust.plot.samples import confidence, embedding, kernel
from kernelclust.plot.splits import tree

__all__ = [
    "annotation",
    "cluster_sizes",
    "confidence",
    "consensus",
    "curve",
    "embedding",
    "heatmap",
    "kernel",
    "levels",
    "markers",
    "stability",
    "survival",
    "tree",
    "view_weights",
]
