"""Free text as the counts of its words."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

_UNSPACED = "\u3040-\u30ff\u4e00-\u9fff"  # Chinese and Japanese have no spaces, so each sign is a word
_WORD = rf"[{_UNSPACED}]|[^\W{_UNSPACED}][^\W{_UNSPACED}]+|[^\W\d_][+#]+"
_SPACED = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_MOST_WORDS = 30_000


def mean_words(texts: Sequence[str]) -> float:
    return float(np.mean([len(_SPACED.findall(text)) for text in texts]))


def vocabulary(texts: Iterable[str]) -> list[str]:
    """Return the words that at least two texts have, but for the commonest of English."""
    counter = CountVectorizer(token_pattern=_WORD, stop_words="english", min_df=2, max_features=_MOST_WORDS)
    try:
        return counter.fit(texts).get_feature_names_out().tolist()
    except ValueError:  # there are none
        return []


def word_counts(texts: Iterable[str], words: Sequence[str]) -> sparse.csr_array:
    counter = CountVectorizer(token_pattern=_WORD, vocabulary=words, dtype=np.float32)
    return sparse.csr_array(counter.transform(texts))
