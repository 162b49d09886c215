"""A kernel on strings."""

import math
import operator
from collections import Counter

import attrs
import numpy as np
from attrs.validators import ge
from sklearn.feature_extraction import DictVectorizer
from sklearn.utils.extmath import safe_sparse_dot

from kernelclust.protocols import BasisKernel, Matrix, Samples, State


@attrs.define
class Spectrum(BasisKernel):
    """The cosine between two sequences' counts of every substring of length `k`.

    Any alphabet serves; case and white space are ignored.
    """

    name = "spectrum"
    takes = "objects"
    k: int = attrs.field(default=3, converter=operator.index, validator=ge(1))

    def _profile(self, sequence: object) -> dict[str, float]:
        """Its k-mer counts at unit length, those that no training sequence has included."""
        if not isinstance(sequence, str):
            raise ValueError(f"each sample must be one string, not {sequence!r:.60}")
        letters = "".join(sequence.split()).upper()
        if len(letters) < self.k:
            raise ValueError(f"the sequence {sequence!r} is shorter than k={self.k}; lower k or leave it out")
        counts = Counter(letters[start : start + self.k] for start in range(len(letters) - self.k + 1))
        length = math.hypot(*counts.values())
        return {kmer: count / length for kmer, count in counts.items()}

    def fit(self, training: Samples) -> State:
        vectorizer = DictVectorizer()
        profiles = vectorizer.fit_transform(map(self._profile, training))
        return {"kmers": np.array(vectorizer.feature_names_), "profiles": profiles}

    def block(self, rows: Samples, training: Samples, state: State) -> Matrix:
        vectorizer = DictVectorizer().fit([dict.fromkeys(state["kmers"].tolist(), 1)])
        profiles = vectorizer.transform(map(self._profile, rows))
        return safe_sparse_dot(profiles, state["profiles"].T, dense_output=True)

    def diagonal(self, rows: Samples, state: State) -> np.ndarray:
        return np.ones(len(rows))

    def examples(self, n_samples: int, rng: np.random.Generator) -> list[str]:
        return ["".join(rng.choice(list("ACGT"), self.k + rng.integers(20, 60))) for _ in range(n_samples)]
