"""One small study, written in each of the formats that researchers publish."""

import gzip
import json
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

KINDS = np.array(["ill", "well"] * 6)
SAMPLES = [f"S-{number}" for number in range(12)]
GENES = [f"G{number}" for number in range(8)]
_MEANS = np.where((np.arange(8) % 2 == 0) == (KINDS == "ill")[:, None], 90, 1)
COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(_MEANS), SAMPLES, GENES)
"""Samples × genes."""


def saved(name, content):
    content = content if isinstance(content, bytes) else content.encode()
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return name


def in_rows(heading, counts=COUNTS, **about):
    """Genes in rows, with the columns `about` before the samples."""
    return pd.DataFrame(about, counts.columns).join(counts.T).to_csv(sep="\t", index_label=heading)


def series_matrix(name="geo.txt.gz", table=True):
    def line(key, values):
        return "\t".join([f"!Sample_{key}", *(f'"{value}"' for value in values)]) + "\n"

    above = '!Series_title\t"On 12 mice, of 2 kinds; 1 2 3"\n\n' + line(
        "title", [f"mouse {s}" for s in SAMPLES]
    )
    above += line("geo_accession", SAMPLES) + line("contact_city", ["Oslo"] * 12)
    pairs = [(f"kind: {kind}", f"run: {n // 6}")[:: -1 if n == 3 else 1] for n, kind in enumerate(KINDS)]
    above += "".join(line("characteristics_ch1", values) for values in zip(*pairs, strict=True))
    body = in_rows("ID_REF") if table else in_rows("ID_REF").partition("\n")[0] + "\n"
    return saved(name, f"{above}!series_matrix_table_begin\n{body}!series_matrix_table_end\n")


def gct(name="old.gct", size="8\t12"):
    return saved(name, f"#1.2\n{size}\n" + in_rows("Name", Description="na"))


def gct_13(name="new.gct"):
    header, _, body = in_rows("id", rank=range(8), score=0.5).partition("\n")
    about = "\t".join(["kind", "na", "na", *KINDS])
    return saved(name, f"#1.3\n8\t12\t2\t1\n{header}\n{about}\n{body}")


def feature_counts(name="fc.txt", counts=COUNTS):
    starts = ";".join(map(str, range(100, 3000, 100)))
    table = in_rows(
        "Geneid", counts, Chr="22;22", Start=starts, End=starts, Strand="+;+", Length=range(90, 98)
    )
    return saved(name, '# Program:featureCounts v2.0.1; Command:"featureCounts" "-p"\n' + table)


def htseq(name="merged.counts", samples=SAMPLES, header=True):
    counts = COUNTS.assign(__no_feature=900, __ambiguous=7, __alignment_not_unique=55).loc[samples]
    return saved(name, counts.T.to_csv(sep="\t", header=header))


def cbioportal(name="mrna.txt", counts=COUNTS):
    return saved(name, in_rows("Hugo_Symbol", counts, Entrez_Gene_Id=range(7001, 7009)))


def clinical(name, table):
    types = ["STRING", *("NUMBER" if dtype.kind == "f" else "STRING" for dtype in table.dtypes)]
    above = [["Title"] * len(types), ["What it means"] * len(types), types, ["1"] * len(types)]
    body = table.to_csv(sep="\t", na_rep="[Not Available]")
    return saved(name, "".join("#" + "\t".join(row) + "\n" for row in above) + body)


def otu_table(name="otus.tsv"):
    table = COUNTS.T.assign(taxonomy="k__Bacteria; p__Firmicutes").to_csv(sep="\t", index_label="#OTU ID")
    return saved(name, "# Constructed from biom file\n" + table)


def sample_sheet(name="sheet.tsv"):
    rows = [f"{sample}\t{n % 3}\t{n}.5\n" for n, sample in enumerate(SAMPLES)]
    above = "sample-id\tcage\tph\n#q2:types\tcategorical\tnumeric\n# a\tcomment\there\n"
    return saved(name, above + "".join(rows))


def tenx_folder(name="run", types=("Gene Expression",) * 8, prefix="", ending=".gz", features="features"):
    listed = "".join(f"E{gene}\t{gene}\t{kind}\n" for gene, kind in zip(GENES, types, strict=True))
    saved(f"{name}/{prefix}{features}.tsv{ending}", listed)
    saved(f"{name}/{prefix}barcodes.tsv{ending}", "\n".join(SAMPLES) + "\n")
    scipy.io.mmwrite("cells.mtx", sparse.coo_array(COUNTS.T))
    saved(f"{name}/{prefix}matrix.mtx{ending}", Path("cells.mtx").read_bytes())
    Path("cells.mtx").unlink()
    return name


def tenx_h5(name="run.h5", types=("Gene Expression",) * 8, genome=None):
    matrix = sparse.csc_array(COUNTS.T)
    texts = {"barcodes": SAMPLES, "genes": GENES, "gene_names": GENES}
    if genome is None:
        texts = {
            "barcodes": SAMPLES,
            "features/id": GENES,
            "features/name": GENES,
            "features/feature_type": types,
        }
    with h5py.File(name, "w") as file:
        group = file.create_group(genome or "matrix")
        group.update(data=matrix.data, indices=matrix.indices, indptr=matrix.indptr, shape=matrix.shape)
        group.update({key: np.array(values, "S") for key, values in texts.items()})
    return name


def biom_json(name="json.biom"):
    document = {
        **dict.fromkeys(["id", "date", "generated_by", "type"]),
        "rows": [{"id": gene, "metadata": {"taxonomy": ["k__Bacteria"]}} for gene in GENES],
        "columns": [{"id": s, "metadata": {"kind": kind}} for s, kind in zip(SAMPLES, KINDS, strict=True)],
        "data": [[int(i), int(j), int(n)] for (i, j), n in np.ndenumerate(COUNTS.T) if n],
        "shape": [8, 12],
        "matrix_type": "sparse",
        "matrix_element_type": "int",
    }
    return saved(name, json.dumps(document))


def biom_hdf5(name="hdf5.biom"):
    import biom

    table = biom.Table(COUNTS.T.to_numpy(), GENES, SAMPLES, None, [{"kind": str(kind)} for kind in KINDS])
    with h5py.File(name, "w") as file:
        table.to_hdf5(file, "a test")
    return name


def qiime_artifact(name="table.qza"):
    with zipfile.ZipFile(name, "w") as archive:
        archive.write(biom_hdf5(), "0a1b/data/feature-table.biom")
    return name


# R's serialisation, as in "R Internals", section 1.8: each item is a word of flags, then its contents.
def _words(*numbers):
    return struct.pack(f">{len(numbers)}i", *numbers)


def _string(text):
    return _words(9, -1) if text is None else _words(9 | 8 << 12, len(text.encode())) + text.encode()


def r_symbol(name):
    return _words(1) + _string(name)


def r_pairs(**members):
    tagged = (_words(2 | 1 << 10) + r_symbol(name) + item for name, item in members.items())
    return b"".join(tagged) + R_NULL


def _item(kind, contents, attributes):
    flags = kind | bool(attributes) << 9 | ("class" in attributes) << 8
    return _words(flags) + contents + (r_pairs(**attributes) if attributes else b"")


R_NULL, R_NA = _words(254), -(2**31)
R_FUNCTION = _words(3 | 1 << 10, 253) + R_NULL + _words(6) + r_symbol("quit") + R_NULL


def r_vector(values, **attributes):
    values = np.asarray(values).ravel(order="F")
    if values.dtype.kind in "UO":
        return _item(16, _words(len(values)) + b"".join(map(_string, values)), attributes)
    kind, dtype = (14, ">f8") if values.dtype.kind == "f" else (13, ">i4")
    return _item(kind, _words(len(values)) + values.astype(dtype).tobytes(), attributes)


def r_range(length):
    """1:length, which R stores as three numbers."""
    name = _words(2) + r_symbol("compact_intseq") + R_NULL
    return _words(238) + name + r_vector([float(length), 1.0, 1.0]) + R_NULL


def r_list(members, **attributes):
    if isinstance(members, dict):
        members, attributes = list(members.values()), {"names": r_vector(list(members)), **attributes}
    return _item(19, _words(len(members)) + b"".join(members), attributes)


def r_factor(values):
    codes, levels = pd.factorize(pd.Series(values, dtype=object))
    return r_vector(
        np.where(codes < 0, R_NA, codes + 1), levels=r_vector(levels), **{"class": r_vector("factor")}
    )


def r_matrix(table):
    return r_vector(table, dim=r_vector(table.shape), dimnames=r_list([*map(r_vector, table.axes)]))


def r_sparse(table):
    matrix = sparse.csc_array(table.to_numpy(float))
    slots = {
        "i": matrix.indices,
        "p": matrix.indptr,
        "x": matrix.data,
        "Dim": table.shape,
        "class": "dgCMatrix",
    }
    dimnames = r_list([*map(r_vector, table.axes)])
    return _item(25, b"", {name: r_vector(slot) for name, slot in slots.items()} | {"Dimnames": dimnames})


def r_frame(columns, row_names):
    """`row_names` may be the number of rows."""
    rows = r_vector([R_NA, -row_names] if isinstance(row_names, int) else row_names)
    return r_list(columns, **{"class": r_vector("data.frame"), "row.names": rows})


def rds(name, item, pack=gzip.compress, magic=b""):
    return saved(name, pack(magic + b"X\n" + _words(2, 0x40300, 0x20300) + item))


def rdata(name, pack=gzip.compress, **variables):
    return rds(name, r_pairs(**variables), pack, b"RDX2\n")


def r_study(name="study.rds", pack=gzip.compress):
    return rds(name, r_list({"counts": r_matrix(COUNTS.T), "kind": r_factor(KINDS)}), pack)


FORMATS = {
    "GEO": series_matrix,
    "GCT 1.2": gct,
    "GCT 1.3": gct_13,
    "featureCounts": feature_counts,
    "HTSeq": htseq,
    "cBioPortal": cbioportal,
    "QIIME": otu_table,
    "QIIME artifact": qiime_artifact,
    "BIOM 1": biom_json,
    "BIOM 2": biom_hdf5,
    "10x folder": tenx_folder,
    "10x HDF5": tenx_h5,
    "R": r_study,
}
"""Each writes `COUNTS` with its genes in rows, and returns the file's name."""
