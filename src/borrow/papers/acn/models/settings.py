"""The settings that ACN, CATN and ANR have in common."""

from typing import Annotated, Literal

from pydantic import Field

from borrow.models.settings import Search
from borrow.papers.common.text_settings import TextSettings

Width = Annotated[int, Field(ge=1, le=1024)]
Dropout = Annotated[float, Field(ge=0, lt=1), Search(0, 0.6)]
Penalty = Annotated[float, Field(ge=0), Search(1e-7, 1e-2, log=True)]


class AspectSettings(TextSettings):
    length: Annotated[int, Field(ge=1, le=10_000)] = 200
    """The words L at which a document is cut."""
    train_words: bool = False
    """Whether the word vectors are trained too."""
    window: Annotated[int, Field(ge=1, le=15)] = 3
    """How many neighbouring words are read together."""
    aspects: Annotated[int, Field(ge=1, le=64), Search(3, 7)] = 5
    """The number M of aspects."""
    size: Annotated[Width, Search(8, 64, log=True)] = 32
    """The size of an aspect's vector."""
    dropout: Dropout = 0.2
    """The share of the aspects' entries that each step leaves out."""
    penalty: Penalty = 1e-5
    """The weight λ of the squared size of everything that is trained."""
    offsets: Literal["solved", "trained"] = "solved"
    """`solved` keeps the offsets at shrunken means; `trained` moves them with the network, as published."""
    learning_rate: Annotated[float, Field(gt=0), Search(3e-4, 1e-2, log=True)] = 0.002
    """Adam's step size."""
    averaging: Annotated[float, Field(ge=0, lt=1)] = 0.7
    """The decay, by epoch, of the moving average of the weights that predicts; 0 uses the last weights."""
    batch: Annotated[int, Field(ge=1)] = 256
    """The most ratings in a step, over both flows."""
    epochs: Annotated[int, Field(ge=1)] = 40
    """The most passes over the ratings."""
    patience: Annotated[int, Field(ge=1)] = 4
    """Stop after this many epochs without a lower error on validation ratings."""


class TransferSettings(AspectSettings):
    filters: Annotated[Width, Search(16, 100, log=True)] = 50
    """The number n of filters in the convolution."""
    flows: Literal["both", "forward"] = "both"
    """`both` also learns to predict the sources' ratings from the target's reviews; `forward` does not."""
