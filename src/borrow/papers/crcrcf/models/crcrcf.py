"""CRCRCF: cross-region, cross-rating collaborative filtering. Yu Xu et al. (2024).

One GC-MC embeds the stars and another the likes. Users and items with many stars train a map from the second
embedding to the first, and a third GC-MC learns the stars again while pulled towards the mapped vectors. The
steps are in `steps`, and the map in `self_taught`.
"""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from borrow.arrays import Mask
from borrow.data.signals import Interactions, Side, Signals
from borrow.models.base import Context
from borrow.models.settings import Search
from borrow.papers.common.extras import require_torch
from borrow.papers.crcrcf.models.gcmc import Dropout, Epochs, GcmcSettings, GraphModel, GraphState, Width

Share = Annotated[float | None, Field(gt=0, le=1), Search(0.01, 0.3, log=True)]
Variant = Literal["full", "sv", "direct"]

_USUAL_SHARE, _LARGEST_SHARE, _FEWEST_TRUSTED = 0.02, 0.3, 60


class CrcrcfSettings(GcmcSettings):
    embedding: Annotated[Width, Search(8, 96, log=True)] = 16
    """The width d of a user's or an item's vector for stars."""
    dropout: Annotated[Dropout, Search(0.3, 0.8)] = 0.7
    """The share of sending nodes, and of hidden units, that each epoch of the first GC-MC leaves out."""
    variant: Variant = "full"
    """`sv` learns the maps without the autoencoders; `direct` decodes the anchors without retraining."""
    active_share: Share = None
    """The share μ1 of users, those with most ratings, whose own vectors are trusted and train the map.
    By default 2%, or as much of 30% as makes 60 users."""
    popular_share: Share = None
    """The same share μ2 of items."""
    penalty: Annotated[float, Field(ge=0), Search(1, 1000, log=True)] = 30
    """The weight λ of a vector's squared distance from its anchor, beside the summed log-likelihood."""
    penalty_per: Literal["node", "rating"] = "node"
    """Whether a user or an item pays the penalty once (`node`) or once for each `rating`."""
    whiten: bool = True
    """Give the anchors the same spread in every direction, which the paper does not. Not under `relu`."""
    restricted_dropout: Annotated[Dropout, Search(0.05, 0.7)] = 0.1
    """The dropout of the restricted GC-MC. The paper keeps that of the first."""
    restricted_epochs: Epochs = 1000
    """The most steps for the restricted GC-MC. The paper takes 100."""
    tolerance: Annotated[float, Field(ge=0)] = 1e-3
    """Stop the restricted GC-MC once a step changes its summed loss by less."""
    thumbs_hidden: Width = 64
    """The width k of the convolution over likes and dislikes."""
    thumbs_embedding: Annotated[Width, Search(16, 96)] = 16
    """The width d of the vectors that come from them."""
    thumbs_dropout: Annotated[Dropout, Search(0.1, 0.8)] = 0.3
    """The dropout of their GC-MC."""
    thumbs_epochs: Epochs = 500
    """The most steps for their GC-MC."""
    user_layer: Annotated[Width, Search(30, 55)] = 45
    """The width k2 of the first layer of the users' autoencoder."""
    user_code: Annotated[Width, Search(5, 30)] = 20
    """The width k3 of its second."""
    item_layer: Annotated[Width, Search(30, 55)] = 45
    """The width k2 for items."""
    item_code: Annotated[Width, Search(5, 30)] = 20
    """The width k3 for items."""
    noise: Annotated[float, Field(ge=0, le=10)] = 0.1
    """The noise on an autoencoder's input, as a share of that input's standard deviation."""
    pretraining_epochs: Epochs = 20
    """The most passes for each of the three stages that train an autoencoder."""
    map_epochs: Epochs = 200
    """The most passes that fit a map to the trusted vectors."""

    @property
    def for_thumbs(self) -> GcmcSettings:
        own = {name: getattr(self, f"thumbs_{name}") for name in ("hidden", "embedding", "dropout", "epochs")}
        return self.for_stars.model_copy(update=own | {"stopping": "validate"})

    @property
    def for_restricted(self) -> GcmcSettings:
        own = {"dropout": self.restricted_dropout, "epochs": self.restricted_epochs}
        return self.for_stars.model_copy(update=own)

    @property
    def for_stars(self) -> GcmcSettings:
        return GcmcSettings(**self.model_dump(include=set(GcmcSettings.model_fields)))


class Crcrcf(GraphModel[CrcrcfSettings]):
    """GC-MC, in which users and items with few ratings borrow their vectors from likes and dislikes."""

    name = "crcrcf"
    uses = frozenset({"ratings"})

    @classmethod
    def learn(cls, data: Signals, settings: CrcrcfSettings, context: Context) -> GraphState:
        require_torch(cls.name)
        from borrow.papers.crcrcf.models.steps import learn_crcrcf

        return learn_crcrcf(cls.name, data, settings, context)


def counts(rows: Interactions, side: Side) -> NDArray[np.intp]:
    """How many ratings each user, or each item, has."""
    pairs = rows.pairs
    return np.diff(pairs.indptr) if side == "user" else np.bincount(pairs.item, minlength=rows.n_items)


def busiest(ratings: NDArray[np.integer], share: float | None) -> Mask:
    """The active users or the popular items, from their counts of ratings. A tie goes to the lower index."""
    if share is None:
        share = float(np.clip(_FEWEST_TRUSTED / len(ratings), _USUAL_SHARE, _LARGEST_SHARE))
    chosen = np.zeros(len(ratings), np.bool_)
    chosen[np.argsort(-ratings, kind="stable")[: max(1, round(share * len(ratings)))]] = True
    return chosen
