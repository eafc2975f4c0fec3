"""ACN's offsets, as a part of the prediction where most users have a rating or two in each domain.

There the sampler trusts a user's few ratings elsewhere too little. Their mean cannot be a feature of the
prior, because those ratings are in the likelihood and would count twice.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from borrow.arrays import Floats, Indices, require
from borrow.data.signals import Signals
from borrow.models.baselines.offsets import History, RatingOffsets
from borrow.models.training.held_out_ratings import HeldOut


@dataclass(frozen=True, eq=False)
class OffsetBlend:
    offsets: RatingOffsets
    share: float

    @classmethod
    def of(cls, data: Signals, share: float) -> Self:
        return cls(RatingOffsets.of(data.target, _other_domains(data)), share)

    def blended(self, ratings: Floats, history: History, user: Indices, item: Indices) -> Floats:
        return ratings + np.float32(self.share) * (self.offsets.predict(history, user, item) - ratings)

    def check(self, data: Signals) -> None:
        self.offsets.check(data)
        require(0 < self.share <= 1, "the offsets' share is out of range")


def validated_blend(data: Signals, held: HeldOut, predicted: Floats) -> tuple[OffsetBlend | None, Floats]:
    """The blend, if it adds to what is `predicted` for the held-out ratings, and their predictions then."""
    if not _other_domains(data):
        return None, predicted
    train = held.hidden_from(data)
    own = OffsetBlend.of(train, 1).offsets.predict(train.interactions, held.user, held.item)
    if not (share := held.share_of(own, predicted, usual=0)):
        return None, predicted
    return OffsetBlend.of(data, share), predicted + np.float32(share) * (own - predicted)


def _other_domains(data: Signals) -> History:
    signals = data.interactions.items()
    return {name: rows for name, rows in signals if rows.domain is not None and rows.rating is not None}
