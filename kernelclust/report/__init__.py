"""What a run says about its clusters, for colleagues who will not run anything.

report.html is one file, with no script and no link out. Only `figures` and `page` load matplotlib.
"""

MOST_ANNOTATIONS = 12  # that are drawn
_FIGURES = "embedding levels tree consensus stability kernel curve weights sizes confidence heatmap markers"


def figure_file(name: str, form: str) -> str:
    return f"figures/{name}.{form}"


FIGURE_FILES = [
    figure_file(name, form)
    for name in (*_FIGURES.split(), "survival", *(f"annotation-{n + 1}" for n in range(MOST_ANNOTATIONS)))
    for form in ("svg", "pdf")
]
"""Every file that --figures may write."""
