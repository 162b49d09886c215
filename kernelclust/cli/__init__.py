"""The command line. Commands import what they need when they run, so that `--help` stays quick."""

from pathlib import Path

import click

import kernelclust as kc


@click.group()
@click.version_option(kc.__version__)
def main() -> None:
    """Cluster samples that are described by several tables."""


@main.command()
def demo() -> None:
    """Cluster handwritten digits that come with scikit-learn."""
    from sklearn.datasets import load_digits

    images, digits = load_digits(return_X_y=True)
    kept = (digits == 1) | (digits == 7)
    model = kc.RMKC(random_state=0).fit(images[kept])
    click.echo(f"Ones against sevens: accuracy {kc.metrics.accuracy(digits[kept], model.labels_):.1%}")


@main.command()
def plugins() -> None:
    """List the installed parts."""
    from kernelclust import registry

    for kind, entries in registry.installed().entries.items():
        for name, entry in sorted(entries.items()):
            click.echo(f"{kind:14}{name:18}{entry.package}")


@main.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("-k", "n_clusters", default=2, help="Number of clusters.")
@click.option("--method", type=click.Choice(["rmkc"]), default="rmkc")
@click.option("--seed", default=0)
@click.option("--out", required=True, type=click.Path(path_type=Path))
def fit(files: list[Path], n_clusters: int, method: str, seed: int, out: Path) -> None:
    """Cluster CSV files, one per view, whose first column names the samples."""
    import pandas as pd

    try:
        views = {path.stem: pd.read_csv(path, index_col=0, converters={0: str}) for path in files}
        model = kc.RMKC(n_clusters, random_state=seed).fit(views)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    out.mkdir(parents=True, exist_ok=True)
    labels = pd.DataFrame({"sample": model.sample_ids_, "cluster": model.labels_})
    weights = pd.DataFrame({"view": model.view_names_, "weight": model.view_weights_})
    labels.to_csv(out / "labels.csv", index=False)
    weights.to_csv(out / "weights.csv", index=False)
