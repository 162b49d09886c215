"""The commands, their options and their help."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Any

import click

import kernelclust
from kernelclust.cli import options
from kernelclust.cli.console import Console, explain
from kernelclust.cli.options import EXISTING_FILE, FOLDER, Command, ReadingOption


class Program(click.Group):
    """Ends on bad input with one message and status 2, and on Ctrl-C with status 130."""

    command_class = Command

    def main(self, *arguments: Any, **settings: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe has no Σ
            sys.stdout.reconfigure(errors="replace")
        if not arguments and "args" not in settings:  # the process is the command's own
            # Importing makes many objects that live to the end, and searching them is a fifth of a short run.
            gc.set_threshold(200_000, 50, 100)
            atexit.register(gc.freeze)
        return super().main(*arguments, **settings)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted; nothing was written.", err=True)
            ctx.exit(130)
        except BrokenPipeError:  # click ends quietly when the reader has gone
            raise
        except (ValueError, OSError, MemoryError, ImportError) as error:
            click.echo(f"Error: {explain(error)}", err=True)
            ctx.exit(2)


def _split(given: dict[str, Any]) -> tuple[Console, dict[str, Any]]:
    """Takes the options for talking, and the reading options that were set, out of `given`."""
    ctx = click.get_current_context()
    reading = {
        str(p.name): given.pop(str(p.name)) for p in ctx.command.params if isinstance(p, ReadingOption)
    }
    console = ctx.with_resource(Console(given.pop("quiet"), given.pop("as_json")))
    return console, {name: value for name, value in reading.items() if value not in (None, ())}


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(kernelclust.__version__, prog_name="kernelclust")
def main() -> None:
    """Cluster samples that are described by several tables (views).

    \b
    Examples:
      kernelclust demo
      kernelclust fit genes.csv lipids.csv -k 3 --out run
      kernelclust predict run/model.kcm genes2.csv lipids2.csv --out run2
    """


@main.command()
@click.argument("files", nargs=-1)
@click.option("-o", "--out", required=True, type=FOLDER, metavar="FOLDER", help="Where the results go.")
@click.option(
    "-m",
    "--method",
    metavar="NAME",
    help="auto (the default), wkpca, rmkc, kernel_kmeans, mvkkm, mvspec, simple_mkkm, itersvr, mmc, "
    "or a plugin's.",
)
@options.training
@click.option(
    "--recipe", type=EXISTING_FILE, help="A TOML file of a method and its parameters; options override it."
)
@click.option(
    "--kernel", "kernels", multiple=True, metavar="[VIEW=]PART", help="A basis kernel, e.g. rbf,sigma=2."
)
@click.option(
    "--scaling",
    multiple=True,
    metavar="[VIEW=]NAME",
    help="How columns are scaled: auto, standard, common or none.",
)
@click.option("--combiner", metavar="PART", help="How kernels are combined.")
@click.option("--weighting", metavar="PART", help="The spectral weighting of wkpca.")
@click.option("--solver", metavar="PART", help="The dual solver of the margin methods.")
@click.option("--label-search", metavar="PART", help="The label search of rmkc and mmc.")
@click.option(
    "--set", "settings", multiple=True, metavar="NAME=VALUE", help="Any other parameter, e.g. C=10."
)
@options.results
@options.survival
@options.known_labels
@options.annotations
@options.reading
@options.manners
def fit(**given: Any) -> None:
    """Cluster the samples in FILES; write labels, profiles, a model and a report.

    Each file is a view, or holds several: CSV, TSV, xlsx, Parquet, npy, npz, mtx, mat, h5ad or h5mu.
    10x folders, GEO series matrices, GCT, BIOM and R files (rds, RData) are read too.
    NAME=FILE names a view, and FILE:PART takes one sheet or variable. Samples are matched by identifier.

    \b
    Examples:
      kernelclust fit genes.csv lipids.csv --out run
      kernelclust fit study.xlsx -k 2-6 --annotations clinic.csv --out run
      kernelclust fit rna.tsv --annotations clinic.tsv --batch site --survival months,status --out run
      kernelclust fit a.csv b.csv -k 2 --method rmkc --kernel rbf --set C=10 --out run
      kernelclust fit --recipe run/recipe.toml --out again
    """
    from kernelclust.cli import fitting

    fitting.run(*_split(given), **given)


@main.command()
@click.argument("earlier", metavar="RUN", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-o", "--out", required=True, type=FOLDER, metavar="FOLDER", help="Where the new run goes.")
@click.option(
    "--answers", type=EXISTING_FILE, help="The columns sample and answer.  [default: RUN/questions.csv]"
)
@click.option("--merge", multiple=True, metavar="CLUSTER,CLUSTER...", help="Make these clusters one.")
@click.option(
    "--split", multiple=True, metavar="CLUSTER[=N]", help="Divide a cluster, into N pieces if given."
)
@click.option("--rename", multiple=True, metavar="CLUSTER=NAME", help="Name a cluster.")
@click.option("--together", multiple=True, nargs=2, metavar="SAMPLE SAMPLE", help="Two samples of one class.")
@click.option("--apart", multiple=True, nargs=2, metavar="SAMPLE SAMPLE", help="Two samples of two classes.")
@click.option("--encoding", metavar="NAME", help="Of the answers, if they are not UTF-8, such as cp1252.")
@options.results
@options.manners
def refine(**given: Any) -> None:
    """Edit the clusters of an earlier RUN, and write a new run with the next questions.

    Fill in the column "answer" of RUN/questions.csv with each sample's class. Clusters are given by their
    numbers or names in RUN, which is never changed. Its input files are read again.

    \b
    Examples:
      kernelclust refine run --out run2
      kernelclust refine run --merge 2,5 --split 3 --rename "0=T cells" --out run2
    """
    from kernelclust.cli import refining

    refining.run(_split(given)[0], **given)


@main.command()
@click.argument("model", type=EXISTING_FILE)
@click.argument("files", nargs=-1, required=True)
@click.option("-o", "--out", required=True, type=FOLDER, metavar="FOLDER", help="Where labels.csv goes.")
@click.option(
    "--diagonals", metavar="FILE", help="For precomputed kernels: k(x, x), with a column for each view."
)
@click.option(
    "--new-cohort", is_flag=True, help="The samples come from another study or platform; align them first."
)
@click.option(
    "--report/--no-report",
    default=None,
    help="Write a report of how well the clusters replicate.  [default: with --annotations]",
)
@options.survival
@options.annotations
@options.batch
@options.reading
@options.manners
def predict(**given: Any) -> None:
    """Assign new samples to the clusters of a saved MODEL.

    Views and columns are matched by name, in any order. CSV and Parquet files may be larger than memory.

    \b
    Examples:
      kernelclust predict run/model.kcm genes2.csv lipids2.csv --out run2
      kernelclust predict run/model.kcm genes=may_a.csv lipids=may_b.csv --out may
      kernelclust predict run/model.kcm their_genes.csv --new-cohort --out theirs
      kernelclust predict run/model.kcm rna2.tsv --annotations clinic2.tsv --survival months,status -o check
    """
    from kernelclust.cli import predicting

    predicting.run(*_split(given), **given)


@main.command()
@click.argument("files", nargs=-1, required=True)
@click.option(
    "-m", "--method", "--methods", "methods", multiple=True, metavar="NAME,...", help="[default: all]"
)
@click.option("--recipe", "recipes", multiple=True, type=EXISTING_FILE, help="A recipe to compare too.")
@click.option(
    "--seeds", default=3, type=click.IntRange(1, 1000), metavar="N", help="Runs of each.  [default: 3]"
)
@click.option(
    "-o", "--out", type=FOLDER, metavar="FOLDER", help="Write the tables there, and each run as it ends."
)
@click.option("--each", is_flag=True, help="Each of FILES is a data set; commas join the files of one set.")
@click.option(
    "--missing-views",
    default="0",
    metavar="SHARE,...",
    help="The shares of the samples that lose some views, such as 0,0.1,0.3.  [default: 0]",
)
@click.option(
    "--score",
    default="ari",
    type=click.Choice(["ari", "nmi", "accuracy", "purity"], case_sensitive=False),
    help="What a table of several sets shows and ranks by.  [default: ari]",
)
@click.option(
    "--format",
    "form",
    default="text",
    type=click.Choice(["text", "markdown", "latex"], case_sensitive=False),
    help="How the table is printed.  [default: text]",
)
@options.training
@options.reading
@options.manners
def compare(**given: Any) -> None:
    """Run several methods on the same FILES, or on several data sets; show scores, times and ranks.

    \b
    Examples:
      kernelclust compare genes.csv lipids.csv -k 3
      kernelclust compare data.mat -k 6 --methods auto,rmkc,mvkkm --seeds 10
      kernelclust compare --each a.mat b.mat --missing-views 0,0.3 --format latex --out table
      kernelclust compare a.csv b.csv -k 2 --labels diagnosis --recipe mine.toml -m rmkc
    """
    from kernelclust.cli.comparing import command

    command.run(*_split(given), **given)


@main.command()
@click.option(
    "-o", "--out", type=FOLDER, metavar="FOLDER", help="Write the tables, the report and the model there."
)
@options.manners
def demo(**given: Any) -> None:
    """Cluster the handwritten digits that come with scikit-learn.

    \b
    Examples:
      kernelclust demo
      kernelclust demo --out digits
    """
    from kernelclust.cli import demo

    demo.run(_split(given)[0], **given)


@main.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
def plugins(as_json: bool) -> None:
    """List the installed parts, and any that failed to load.

    \b
    Examples:
      kernelclust plugins
      kernelclust plugins check rbf
    """
    if click.get_current_context().invoked_subcommand is None:
        from kernelclust.cli import parts

        parts.show(as_json)


@plugins.command()
@click.argument("name")
def check(name: str) -> None:
    """Run the conformance checks on a part, or on every part of a package.

    The exit status is 1 if any check fails.

    \b
    Examples:
      kernelclust plugins check smo
      kernelclust plugins check kernelclust-bio
    """
    from kernelclust.cli import parts

    click.get_current_context().exit(0 if parts.check(name) else 1)
