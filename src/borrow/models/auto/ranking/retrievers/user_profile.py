"""From a user's attributes, links and reviews to what such users take. It reaches users with no rows."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from borrow._utils.shards import Shards, local
from borrow.arrays import Floats, SparseRows, drained, require
from borrow.data.signals import Signals
from borrow.features.encoders import Block
from borrow.features.feature_encoder import BlockName, FeatureEncoder
from borrow.kernels.matrices import column_sums
from borrow.kernels.patches import column_counts
from borrow.models.auto.ranking.history import History
from borrow.models.auto.ranking.knn_patches import SomeRows
from borrow.models.auto.ranking.retrievers.base import Candidates, Input, check_range
from borrow.models.auto.ranking.retrievers.sparse import SparseRetriever
from borrow.models.auto.ranking.side_features import profiles_of, updated_profiles
from borrow.models.auto.ranking.sources import Sources
from borrow.models.auto.ranking.training_data import TrainingData
from borrow.models.auto.ranking.update import Update
from borrow.models.sharding import Shard

_INPUT = Input("profile", weight=0.5)
_COLD_START = "user-profile: share for a user with no rows"


def user_profiles(train: TrainingData) -> Shards[SparseRows]:
    """Users by features, on each shard."""
    return train.shards.derive(_encoded, local(train.user_blocks), train.feature_encoder("user"))


@dataclass(eq=False, kw_only=True)
class UserProfile(SparseRetriever):
    name = "user-profile"
    describes = "user"
    priors: ClassVar[dict[str, float]] = {_COLD_START: 8.0}

    profiles: SparseRows
    """Of the stored users. While fitting, those are the sample's."""
    encoder: FeatureEncoder | None
    """Without one, the stored profiles are all that there is."""

    @classmethod
    def fit(cls, train: TrainingData) -> list[Self]:
        if not train.columns["user"]:
            return []
        encoder, profiles = train.feature_encoder("user"), train.once(user_profiles)
        matrix = train.builder.knn(train.sharded(profiles, encoder.n_columns), train.target)
        return [
            cls(inputs=(_INPUT,), matrix=matrix, profiles=train.sample.rows_of(profiles), encoder=encoder)
        ]

    def query_weights(self, history: History) -> list[SparseRows]:
        return [profiles_of(history.queries, self.profiles, self.encoder)]

    def feature_names(self, sources: Sources) -> list[str]:
        return [_COLD_START]

    def features(self, history: History, candidates: Candidates) -> Floats:
        no_rows = np.diff(sum(rows.indptr for rows in history.rows)) == 0
        share = candidates.feature(f"{self.input_name(_INPUT, history.sources)}, share")
        return np.asarray((share * no_rows[:, None])[..., None])

    def update(self, update: Update) -> Self:
        encoder, change, n_features = self.encoder, update.change, self.matrix.n_rows
        if encoder is None:
            profiles, former = self.profiles.take(change.former_user), np.arange(n_features, dtype=np.int32)
        else:
            encoder, profiles, former = updated_profiles(encoder, self.profiles, update.data, change)
        earlier, now = (
            column_counts(self.profiles.indices, n_features),
            column_counts(profiles.indices, len(former)),
        )
        stale = update.outgrown("users by feature", earlier, former, now, False), update.stale_in(0)
        taken = drained([chunk.rows[0].pairs.matrix() for chunk in update.chunks])
        start = SomeRows(profiles, column_sums(profiles, len(former)))
        end = SomeRows(taken, column_sums(taken, update.data.n_items))
        patch = update.patcher.knn(self.matrix.take(former), start, end, *stale, False)
        return replace(self.patched(patch), profiles=profiles, encoder=encoder)

    def n_rows(self, each: Input, data: Signals, sources: Sources) -> int:
        return self.matrix.n_rows if self.encoder is None else self.encoder.n_columns

    def check(self, data: Signals, sources: Sources) -> None:
        require([each[:2] for each in self.inputs] == [_INPUT[:2]], "a profile has the wrong inputs")
        if self.encoder is not None:
            self.encoder.check("user", data)
        super().check(data, sources)
        self.profiles.check(data.n_users, self.matrix.n_rows)
        check_range(self.profiles.values, 0)


def _encoded(shard: Shard, blocks: dict[BlockName, Block], encoder: FeatureEncoder) -> SparseRows:
    return encoder.joined(blocks.values(), shard.data.n_users)
