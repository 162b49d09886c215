"""The preparation `sentences`."""

import os

import attrs
import numpy as np
from attrs.validators import ge, in_, instance_of, min_len

from kernelclust.protocols import State, TrainingView, ViewPreparation
from kernelclust_text.encoder import encoder_of
from kernelclust_text.files import is_folder, locate


@attrs.define
class Sentences(ViewPreparation):
    """Each text as the unit vector that a sentence embedding model gives it."""

    name = "sentences"
    takes_text = True

    model: str = attrs.field(default="Xenova/all-MiniLM-L6-v2", converter=os.fspath, validator=min_len(1))
    """A folder, or else a name on the Hugging Face hub."""
    revision: str = attrs.field(default="main", validator=instance_of(str))
    """The branch, tag or commit on the hub."""
    pooling: str = attrs.field(default="mean", validator=in_(("mean", "cls")))
    prefix: str = attrs.field(default="", validator=instance_of(str))
    """What the model expects before each text, such as "query: "."""
    max_tokens: int = attrs.field(default=256, validator=[instance_of(int), ge(8)])

    def fit(self, view: TrainingView) -> State:
        files = locate(self.model, self.revision)
        return {"commit": files.commit or self.revision, "digest": files.digest}

    def transform(self, rows: np.ndarray, state: State) -> np.ndarray:
        files = locate(self.model, state["commit"])
        if files.digest != state["digest"]:
            raise ValueError(
                f"the files of {self.model!r} are not those that the clusters were fitted with; "
                "put those back, or fit again"
            )
        encoder = encoder_of(files, self.pooling, self.max_tokens)
        return encoder([self.prefix + text for text in rows]).astype(float)

    def describe(self, state: State) -> str:
        # The notes go into reports, which show no paths.
        name = os.path.basename(os.path.abspath(self.model)) if is_folder(self.model) else self.model
        return f"each text embedded by {name}"
