"""The settings of EMCDR and R-DFM."""

from typing import Annotated

from pydantic import Field

from borrow.models.settings import Search
from borrow.papers.common.text_settings import TextSettings
from borrow.papers.dml_a.baselines.least_squares import (
    FactorSettings,
)


class EmcdrSettings(FactorSettings):
    mapping_width: Annotated[int | None, Field(ge=1, le=4096), Search(8, 256, log=True)] = None
    """The width of the mapping's hidden layer. By default twice the rank."""
    mapping_decay: Annotated[float, Field(ge=0), Search(0.1, 30, log=True)] = 1
    """The L2 penalty on the mapping's weights, beside the sum of its errors on the common users."""
    mapping_epochs: Annotated[int, Field(ge=1)] = 200
    """The most passes over the common users. A tenth of them are held out to stop on."""
    learning_rate: Annotated[float, Field(gt=0, le=1), Search(1e-3, 0.03, log=True)] = 0.005
    """Adam's step size."""


class RdfmSettings(TextSettings, EmcdrSettings):
    code_pull: Annotated[float, Field(ge=0, le=1e6), Search(0.1, 10, log=True)] = 1
    """The paper's gamma: the weight of a vector's squared distance from its code."""
    rating_share: Annotated[float, Field(ge=0, le=1), Search(0.1, 0.9)] = 0.5
    """The weight of the error in the decoded ratings. That in the decoded reviews has the rest of 1."""
    corruption: Annotated[float, Field(ge=0, lt=1), Search(0.1, 0.6)] = 0.3
    """The share of an autoencoder's inputs that are dropped in training."""
    fusion_width: Annotated[int, Field(ge=1, le=4096)] = 128
    """The width of the layers on either side of the code."""
    fusion_decay: Annotated[float, Field(ge=0), Search(0.001, 1, log=True)] = 0.01
    """The L2 penalty on an autoencoder's weights, beside the sum of its errors."""
