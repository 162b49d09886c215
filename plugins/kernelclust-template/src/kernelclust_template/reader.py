"""A reader: turns the files of one format into tables with a row for each sample."""

import gzip
from pathlib import Path

import attrs
import numpy as np
import pandas as pd

from kernelclust.protocols import FileReader, ReadRequest

_LEADING = ["label", "Group", "numOtus"]


@attrs.define
class MothurShared(FileReader):
    """mothur's .shared files of OTU counts, with a table for each label, such as the distance 0.03."""

    name = "mothur"
    suffixes = (".shared",)

    def read(self, path: Path, request: ReadRequest) -> dict[str, pd.DataFrame]:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding=request.options.encoding) as file:
            lines = [
                (number, line.rstrip().split("\t")) for number, line in enumerate(file, 1) if line.strip()
            ]
        if not lines or lines[0][1][:3] != _LEADING:
            raise ValueError("it does not begin with label, Group and numOtus, separated by tabs")
        otus = lines[0][1][3:]
        rows: dict[str, list[tuple[str, np.ndarray]]] = {}
        for number, cells in lines[1:]:
            try:
                label, sample, declared, *counts = cells
                if not len(counts) == int(declared) <= len(otus):
                    raise ValueError(f"{len(counts)} counts, for {declared} OTUs of the {len(otus)} named")
                rows.setdefault(label, []).append((sample, np.array(counts, dtype=int)))
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
        # kernelclust applies FILE:PART, --drop, --labels and the other options to what is returned.
        tables = {}
        for label, own in rows.items():
            samples, values = zip(*own, strict=True)
            tables[label] = pd.DataFrame(
                np.array(values), pd.Index(samples, name="Group"), otus[: len(values[0])]
            )
        return tables

    def examples(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Return counts for the conformance checks, which would otherwise make up fractions."""
        return rng.poisson(8, (n_samples, 5))

    def write_example(self, table: pd.DataFrame, path: Path) -> None:
        """Write a file for the conformance checks to read."""
        if (table % 1 != 0).any(axis=None):
            raise NotImplementedError("a .shared file holds only whole counts, none of them missing")
        leading = pd.DataFrame(
            {"label": "0.03", "Group": table.index, "numOtus": table.shape[1]}, table.index
        )
        leading.join(table.astype(int)).to_csv(path, sep="\t", index=False)
