"""How large a CRCRCF study is: its matrix, repeats and grids."""

from typing import Annotated, Literal, TypeVar

from pydantic import Field, NonNegativeFloat, PositiveInt

from borrow.models.settings import Settings
from borrow.papers.common.study import Size
from borrow.papers.crcrcf.models.settings import Dropout, Width

Value = TypeVar("Value")
Grid = Annotated[tuple[Value, ...], Field(min_length=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Baseline = Literal["csvd", "tmf", "dlscf", "ekt"]

_DROPOUTS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)


class StudyPlan(Settings):
    users: PositiveInt = 3000
    items: PositiveInt = 3000
    """How many of those with most ratings are kept."""
    like: float = 4
    """The least rating that becomes a like."""
    shares: Grid[Annotated[float, Field(ge=0.5, le=0.95)]] = (0.9, 0.8, 0.7, 0.6)
    """Of the stars, for training."""
    repeats: PositiveInt = 2
    tune_each_share: bool = False
    """If not, a repeat is tuned once, on the smallest share, whose rows every other share trains on."""
    region: Annotated[tuple[Share, ...], Field(min_length=2, max_length=2)] = (0.1, 0.25)
    """The shares of users and of items that region d leaves out, for every method alike."""
    epochs: PositiveInt = 400
    patience: PositiveInt = 100
    hidden: Grid[Width] = (160,)
    embedding: Grid[Width] = (16, 32)
    dropout: Grid[Dropout] = _DROPOUTS
    thumbs_hidden: Grid[Width] = (64,)
    thumbs_embedding: Grid[Width] = (16,)
    thumbs_dropout: Grid[Dropout] = (0.3,)
    thresholds: Grid[Share] = (0.02, 0.1, 0.25)
    penalties: Grid[NonNegativeFloat] = (1, 30, 1000)
    restricted_dropout: Grid[Dropout] = (0.1,)
    layers: Grid[Width] = (35, 55)
    codes: Grid[Width] = (10, 30)
    baselines: tuple[Baseline, ...] = ("csvd", "tmf", "dlscf", "ekt")
    tries: PositiveInt | None = None
    """Settings drawn for each baseline, its defaults first. By default as many as CRCRCF gets."""
    paper_grids: bool = False
    """Whether the baselines also get the paper's grids."""
    extras: tuple[str, ...] = ("biases", "auto")
    """Models to show beside the paper's, with their default settings."""


_HIDDEN = (100, 300, 500, 700, 900)
_EMBEDDINGS = (16, 30, 45, 60, 75, 90)

PLANS: dict[Size, StudyPlan] = {
    "quick": StudyPlan(
        users=600,
        items=600,
        shares=(0.9, 0.6),
        repeats=1,
        epochs=200,
        embedding=(16,),
        dropout=(0.7,),
        thresholds=(0.05, 0.25),
        penalties=(30,),
        layers=(45,),
        codes=(20,),
        extras=("biases",),
    ),
    "reduced": StudyPlan(),
    "full": StudyPlan(
        users=5000,
        items=5000,
        repeats=5,
        tune_each_share=True,
        epochs=2000,
        patience=300,
        hidden=_HIDDEN,
        embedding=_EMBEDDINGS,
        thumbs_hidden=_HIDDEN,
        thumbs_embedding=_EMBEDDINGS,
        thumbs_dropout=_DROPOUTS,
        thresholds=(0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3),
        penalties=(0.001, 0.01, 0.1, 1, 10, 100, 1000),
        restricted_dropout=(0.1, 0.2, *_DROPOUTS),
        layers=(30, 35, 40, 45, 50, 55),
        codes=(5, 10, 15, 20, 25, 30),
        paper_grids=True,
    ),
}
