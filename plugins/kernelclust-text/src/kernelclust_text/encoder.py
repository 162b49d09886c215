"""Runs a model, and remembers its vectors, since a fit asks for the same texts several times."""

import hashlib
import os
import sqlite3
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from kernelclust_text.files import Files

_BATCH = 2048  # tokens
_MOST_KEPT = 2_000_000  # vectors; 4 GB of disk at 384 dimensions
_MOST_LOADED = 4  # models
_CHARACTERS = 50  # for each token that is kept; more text is not worth splitting


class Encoder:
    """A loaded model. Threads take turns with it, as the network uses all the cores by itself."""

    def __init__(self, files: Files, pooling: str, max_tokens: int) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports its use to Microsoft
        # Every process loads every plugin, so these wait until a model is used.
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        self.pooling, self.max_tokens = pooling, max_tokens
        options, threads = onnxruntime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
        options.log_severity_level = 4  # errors are raised, so they need not be printed too
        try:
            tokenizer = Tokenizer.from_file(files.tokenizer)
            tokenizer.padding, tokenizer.truncation = None, Truncation(max_tokens)
            self._tokenizer = tokenizer.compile()
        except Exception as error:  # neither library has a base class for its errors
            raise ValueError(f"{files.tokenizer} is not a tokenizer: {error}") from None
        try:
            self._session = onnxruntime.InferenceSession(files.network, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise ValueError(f"{files.network} is not an ONNX model that can be loaded: {error}") from None
        # A database with no name is private, spills to a temporary file, and goes when it is closed.
        self._kept, self._lock = sqlite3.connect("", check_same_thread=False), threading.Lock()
        self._kept.execute("CREATE TABLE vectors (key BLOB PRIMARY KEY, vector BLOB)")
        weakref.finalize(self, self._kept.close)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Return a unit vector for each text. Only those that it has not met go through the network."""
        encoded = [text[: _CHARACTERS * self.max_tokens].encode(errors="replace") for text in texts]
        keys = {text: hashlib.blake2b(text, digest_size=16).digest() for text in encoded}
        with self._lock, self._kept:
            query = "SELECT vector FROM vectors WHERE key = ?"
            found = {t: row[0] for t, key in keys.items() for row in self._kept.execute(query, [key])}
            new = [text for text in keys if text not in found]
            for place, vector in self._embedded([text.decode() for text in new]):
                found[new[place]] = vector.tobytes()
            self._kept.executemany("INSERT INTO vectors VALUES (?, ?)", [(keys[t], found[t]) for t in new])
            oldest = "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?"
            self._kept.execute(oldest, [_MOST_KEPT])
        return np.array([np.frombuffer(found[text], np.float32) for text in encoded])

    def _embedded(self, texts: list[str]) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each text's place and vector. A batch has texts of one length, so that none is padded."""
        tokens, by_length = [self._tokenizer.encode(text).ids or [0] for text in texts], defaultdict(list)
        for place, ids in enumerate(tokens):
            by_length[len(ids)].append(place)
        for length, places in by_length.items():
            size = max(_BATCH // length, 1)
            for batch in (places[start : start + size] for start in range(0, len(places), size)):
                rows = np.array([tokens[place] for place in batch], dtype=np.int64)
                yield from zip(batch, self._run(rows), strict=True)

    def _run(self, ids: np.ndarray) -> np.ndarray:
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        wanted = {each.name for each in self._session.get_inputs()}
        outputs = [each.name for each in self._session.get_outputs()]
        output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        try:
            (vectors,) = self._session.run([output], {name: given[name] for name in wanted & given.keys()})
        except Exception as error:
            raise ValueError(
                f"the model fails on a text of {ids.shape[1]} tokens. Either it takes fewer, so that "
                f"max_tokens must be lower, or it is no sentence embedding model: {error}"
            ) from None
        if output == "logits" or vectors.ndim not in (2, 3):
            raise ValueError(f"the model gives {output!r}, so it is no sentence embedding model")
        vectors = vectors.astype(np.float32)
        if vectors.ndim == 3:  # a vector for each token
            vectors = vectors.mean(axis=1) if self.pooling == "mean" else vectors[:, 0]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)


_loaded: dict[tuple[int, str, str, int], Encoder] = {}
_loading = threading.Lock()


def encoder_of(files: Files, pooling: str, max_tokens: int) -> Encoder:
    """Return this process's encoder of a model. A forked one must not use its parent's."""
    key = os.getpid(), files.digest, pooling, max_tokens
    with _loading:
        encoder = _loaded[key] = _loaded.pop(key) if key in _loaded else Encoder(files, pooling, max_tokens)
        for old in [each for each in _loaded if each[0] == key[0]][:-_MOST_LOADED]:
            del _loaded[old]
    return encoder
