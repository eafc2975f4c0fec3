"""The base of every model's settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from borrow.errors import SettingError, choices


@dataclass(frozen=True)
class Search:
    """The range in which `borrow tune` tries a setting: `Annotated[float, Search(1, 1e4, log=True)]`."""

    low: float
    high: float
    log: bool = False


class Settings(BaseModel):
    """Bounds go in the types, and each field has a docstring, which `borrow models` prints."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def parse(cls, model: str, values: Mapping[str, object]) -> Self:
        for key in values.keys() - cls.model_fields.keys():
            fix = choices(key, cls.model_fields) if cls.model_fields else "it takes none"
            raise SettingError(f"{model} has no setting {key!r}; {fix}")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            setting = f"{problem['loc'][0]}={problem['input']!r}"
            raise SettingError(f"{model} cannot take {setting}: {problem['msg'].lower()}") from None


class TextModelSettings(Settings):
    text_model: Annotated[str, Field(min_length=1)] | None = None
    """A sentence-transformers model with which to read reviews. `--text-model` sets it."""
