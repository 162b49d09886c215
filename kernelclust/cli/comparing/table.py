"""The results of a comparison, as tables of plain text, Markdown and LaTeX."""

import itertools
import re
from collections.abc import Callable

import attrs
import numpy as np
import pandas as pd

from kernelclust.cli.comparing.runs import BEST_VIEW, Run
from kernelclust.cli.console import aligned, plural
from kernelclust.metrics import adjusted_rand_score

SCORES = {"accuracy": "accuracy", "nmi": "NMI", "ari": "ARI", "purity": "purity"}
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "–": "--",
    **{character: "\\" + character for character in "&%$#_{}"},
}

Cell = tuple[str, str]
"""A task's title and a method's name."""


def summed_up(runs: list[Run]) -> dict[str, float]:
    """Return the mean and deviation of each score, and the median time, as a first run also loads code."""
    rows = pd.DataFrame([run.row() for run in runs]).drop(columns="seed")
    found = {
        "seconds": float(rows.pop("seconds").median()),
        "n_clusters": float(rows.pop("n_clusters").mean()),
    }
    for name, values in rows.items():
        found |= {str(name): float(values.mean()), f"{name}_sd": float(values.std()) if runs[1:] else 0.0}
    return found


def agreement(first: list[Run], second: list[Run]) -> float:
    """Return the mean adjusted Rand index: seed by seed between methods, and between seeds within one."""
    pairs = zip(first, second[1:] + second[:1] if first is second else second, strict=True)
    return float(np.mean([adjusted_rand_score(a.labels, b.labels) for a, b in pairs]))


def _spread(row: dict[str, float], score: str) -> str:
    return f"{100 * row[score]:.1f} ± {100 * row[f'{score}_sd']:.1f}"


def _markdown(rows: list[list[str]], notes: list[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))

    header, *body = (f"| {' | '.join(map(escaped, row))} |" for row in rows)
    return "\n".join(
        [header, "|---" + "|---:" * (len(rows[0]) - 1) + "|", *body, *(f"\n{escaped(n)}" for n in notes)]
    )


def _latex(rows: list[list[str]], notes: list[str]) -> str:
    def escaped(text: str) -> str:
        return " ".join(text.split()).translate(str.maketrans(_LATEX))

    header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in rows)
    begin = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    table = [begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join([*table, *(f"\n{escaped(note)}" for note in notes)])


FORMATS: dict[str, Callable[[list[list[str]], list[str]], str]] = {
    "text": lambda rows, notes: "\n".join([aligned(rows, "  "), "", *notes]),
    "markdown": _markdown,
    "latex": _latex,
}


@attrs.define
class Comparison:
    """All that has been found so far."""

    tasks: list[str]
    methods: list[str]
    seeds: int
    preparation: str
    """A sentence on how the views were prepared."""
    runs: dict[Cell, list[Run]] = attrs.field(factory=dict)
    failed: dict[Cell, str] = attrs.field(factory=dict)

    @property
    def summaries(self) -> dict[Cell, dict[str, float]]:
        return {cell: summed_up(runs) for cell, runs in self.runs.items()}

    def ranks(self, score: str) -> dict[str, float]:
        """Return each method's mean rank over the tasks that have scores. One that failed comes last."""
        means = pd.DataFrame(np.nan, self.methods, self.tasks)
        for (task, method), row in self.summaries.items():
            means.loc[method, task] = row.get(score, np.nan)
        ranks = means.dropna(axis=1, how="all").round(9).rank(ascending=False, na_option="bottom")
        return ranks.mean(axis=1).dropna().to_dict()

    def agreements(self, task: str) -> dict[str, dict[str, float]]:
        own = {method: runs for (title, method), runs in self.runs.items() if title == task}
        return {a: {b: agreement(own[a], own[b]) for b in own} for a in own}

    def _of_one_task(self) -> tuple[list[list[str]], str]:
        rows = {method: row for (_, method), row in self.summaries.items()}
        scored = [key for key in SCORES if any(key in row for row in rows.values())]
        table = [["method", "seconds", "clusters", *(f"{SCORES[key]} %" for key in scored)]]
        for name in self.methods:
            cells = ["–"] * (2 + len(scored))
            if row := rows.get(name):
                cells = [
                    f"{row['seconds']:.2f}",
                    f"{row['n_clusters']:.3g}",
                    *(_spread(row, key) for key in scored),
                ]
            table.append([name, *cells])
        return table, "The median time" + ", and the scores' mean ± deviation," * bool(scored)

    def _of_several_tasks(self, score: str) -> tuple[list[list[str]], str]:
        rows, ranks, table = self.summaries, self.ranks(score), [["method", *self.tasks, "mean rank"]]
        for name in self.methods:
            own = (rows.get((task, name)) for task in self.tasks)
            cells = [_spread(row, score) if row else "–" for row in own]
            table.append([name, *cells, f"{ranks[name]:.1f}"])
        return table, f"{SCORES[score][0].upper()}{SCORES[score][1:]} in %: the mean ± deviation"

    def text(self, form: str, score: str) -> str:
        table, what = self._of_several_tasks(score) if self.tasks[1:] else self._of_one_task()
        notes = [f"{what} over {plural(self.seeds, 'seed')}. {self.preparation}"]
        if BEST_VIEW in self.methods:
            notes.append(f"{BEST_VIEW} is picked with the true labels, which no method sees.")
        if self.tasks[1:] and len(self.runs) < len(self.tasks) * len(self.methods):
            notes.append("A dash ranks last.")
        by_reason = itertools.groupby(self.failed.items(), lambda item: (item[0][0], item[1]))
        for (task, reason), cells in by_reason:
            notes.append(f"{', '.join(cell[1] for cell, _ in cells)} on {task}: {reason}")
        text = FORMATS[form](table, notes)
        if self.tasks[1:] or form != "text":
            return text
        found = self.agreements(self.tasks[0])
        pairs = [["", *found], *([name, *(f"{v:.2f}" for v in row.values())] for name, row in found.items())]
        title = "Agreement (adjusted Rand index; on the diagonal, between seeds)"
        return f"{text}\n\n{title}\n{aligned(pairs, '  ')}"
