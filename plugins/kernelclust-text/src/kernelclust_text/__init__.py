"""Sentence embeddings for columns of free text."""

from kernelclust import hookimpl
from kernelclust_text.sentences import Sentences

__all__ = ["Sentences"]


@hookimpl
def kernelclust_parts() -> list[type]:
    return [Sentences]
