"""Options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

FOLDER = click.Path(path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
QUESTIONS = 10
_WIDEST_RANGE = 1000


def _together(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


class ReadingOption(click.Option):
    """An argument of `read_views`, listed in a section of its own."""


class Command(click.Command):
    """Lists the reading options apart from the others."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, reads in ("Options", False), ("Reading the files", True):
            own = [param for param in self.get_params(ctx) if isinstance(param, ReadingOption) == reads]
            records = [
                record
                for param in own
                if isinstance(param, click.Option) and (record := param.get_help_record(ctx))
            ]
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def _reading(*names: str, **settings: Any) -> Any:
    settings.setdefault("default", () if settings.get("multiple") else None)
    return click.option(*names, cls=ReadingOption, **settings)


def _cluster_count(ctx: click.Context, param: click.Parameter, text: str | None) -> Any:
    """A number, "auto", or a range as the list of its numbers, which a recipe can hold."""
    if text is None or text == "auto":
        return text
    ends = re.fullmatch(r"(\d+)(?:\s*[-–]\s*(\d+))?", text)
    if not ends or min(first := int(ends[1]), last := int(ends[2] or first)) < 1:
        raise click.BadParameter(f"{text!r} is not a whole number from 1, a range such as 2-6, or 'auto'")
    if last < first:
        raise click.BadParameter(f"the range {text} is empty; put the smaller number first: {last}-{first}")
    if last - first >= _WIDEST_RANGE:
        raise click.BadParameter(f"a range holds at most {_WIDEST_RANGE:,} numbers; 'auto' has no limit")
    return first if first == last else list(range(first, last + 1))


reading = _together(
    _reading(
        "--id-column",
        multiple=True,
        metavar="NAME",
        help="The column (or its number) that names the samples.",
    ),
    _reading(
        "--id-pattern",
        metavar="REGEX",
        help="Keep only this part of each identifier: 'TCGA-..-....' matches samples to patients.",
    ),
    _reading("--no-ids", is_flag=True, help="No column names the samples; match rows by position."),
    _reading("--shared-only", is_flag=True, help="Keep only the samples that are in every view."),
    _reading("--transpose/--no-transpose", help="Whether features are in rows, and samples in columns."),
    _reading("--drop", multiple=True, metavar="NAME", help="Leave a column out."),
    _reading(
        "--categorical", multiple=True, metavar="NAME", help="Read a column as categories, even if numeric."
    ),
    _reading(
        "--missing", multiple=True, metavar="TEXT", help="One more spelling of a missing value, such as -999."
    ),
    _reading("--header/--no-header", help="Whether the first row names the columns."),
    _reading("--skip-rows", type=click.IntRange(0), metavar="N", help="The number of lines above the table."),
    _reading("--sep", metavar="CHAR", help="The separator: a character, 'tab' or 'space'."),
    _reading("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    _reading("--encoding", metavar="NAME", help="For text that is not UTF-8, such as cp1252 or utf-16."),
    _reading(
        "--for",
        "per_file",
        nargs=2,
        multiple=True,
        metavar="FILE OPTION=VALUE",
        help="A reading option for one file alone: --for genes.csv transpose=true.",
    ),
    _reading("--max-size", metavar="SIZE", help="Refuse a file that unpacks to more.  [default: 4GB]"),
)

batch = _together(
    _reading(
        "--batch",
        multiple=True,
        metavar="COLUMN|FILE[:COLUMN]",
        help="The batch, site or run of each sample, whose effect is removed. Repeat it for several.",
    ),
    _reading(
        "--covariate",
        "covariates",
        multiple=True,
        metavar="COLUMN|FILE[:COLUMN]",
        help="A measurement such as purity or age, whose effect is removed. Repeat it for several.",
    ),
)

training = _together(
    click.option(
        "-k",
        "--n-clusters",
        callback=_cluster_count,
        metavar="N|N-M|auto",
        help="The number of clusters, a range to choose from (2-6, both included), or auto.",
    ),
    click.option(
        "--seed", type=click.IntRange(0, 2**31 - 1), metavar="N", help="The random seed.  [default: 0]"
    ),
    click.option(
        "--memory-budget", metavar="SIZE", help="Work on landmarks if an exact fit needs more, e.g. 2GB."
    ),
    click.option(
        "--preparation",
        multiple=True,
        metavar="[VIEW=]NAME",
        help="A kind of preparation, such as counts.  [default: auto]",
    ),
    click.option(
        "--type",
        "column_types",
        multiple=True,
        metavar="COLUMN=TYPE",
        help="What a column holds, such as category, text or date-dmy; describe is for the profiles only.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run restarts and candidates on this Dask cluster."),
    _reading(
        "--labels",
        metavar="COLUMN|FILE",
        help="True classes, used only to score the result.",
    ),
    batch,
    _reading(
        "--group",
        "groups",
        metavar="COLUMN|FILE[:COLUMN]",
        help="The patient of each sample, who counts once.",
    ),
    _reading("--precomputed", is_flag=True, help="The files hold kernels (samples × samples), not features."),
)

manners = _together(
    click.option(
        "-j", "--jobs", type=int, metavar="N", help="Threads to use. Never changes a result.  [default: all]"
    ),
    click.option("--force", is_flag=True, help="Replace an existing result."),
    click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors."),
    click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON on standard output."),
)

known_labels = _reading(
    "--known-labels", metavar="COLUMN|FILE", help="Classes known for some samples, which the fit keeps."
)
annotations = _reading(
    "--annotations", metavar="FILE", help="Batch or clinical columns to show against the clusters."
)

results = _together(
    click.option(
        "--report/--no-report", default=True, help="Write report.html and markers.csv.  [default: yes]"
    ),
    click.option("--identifiers", is_flag=True, help="Keep the samples' identifiers in model.kcm too."),
    click.option(
        "--figures",
        type=click.Choice(["svg", "pdf"], case_sensitive=False),
        help="Also write each figure as a file, for print.",
    ),
    click.option(
        "--questions",
        "n_questions",
        default=QUESTIONS,
        type=click.IntRange(1, 1000),
        metavar="N",
        help=f"The number of samples in questions.csv.  [default: {QUESTIONS}]",
    ),
)

survival = _together(
    click.option(
        "--survival",
        metavar="TIME,EVENT",
        help="Two columns of --annotations, for Kaplan-Meier curves, the log-rank test and hazard ratios.",
    ),
    click.option(
        "--adjust", multiple=True, metavar="COLUMN", help="An annotation to adjust the hazard ratios for."
    ),
)
