"""The settings of the models that read reviews."""

from typing import Annotated

from pydantic import Field

from borrow.models.settings import TextModelSettings


class TextSettings(TextModelSettings):
    vocabulary: Annotated[int, Field(ge=1)] = 20_000
    """The most words to know."""
    word_size: Annotated[int, Field(ge=1, le=1024)] = 64
    """The size of the word vectors: learned from the training reviews, or at most this of a text model's."""
    word_vectors: Annotated[str, Field(min_length=1)] | None = None
    """A Parquet table of `word` and `vector` to use instead of either. A saved model needs neither."""
