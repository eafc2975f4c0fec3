"""Mult-VAE: Liang and others, "Variational Autoencoders for Collaborative Filtering", WWW 2018.

A user's row is encoded as a Gaussian code, from which a softmax over all items has to explain the row. As in
SVAE, the encoder and the decoder are each one affine map. The network is in `network`.
"""

from dataclasses import replace
from typing import Self

from borrow.arrays import Floats
from borrow.data.signals import Signals
from borrow.models.base import Context
from borrow.models.footprint import footprint
from borrow.models.live import Change
from borrow.models.queries import Queries
from borrow.models.training.extras import require_torch
from borrow.models.training.validators import NdcgValidator
from borrow.papers.svae.behaviours import Behaviours
from borrow.papers.svae.models.autoencoder import BYTES_A_WEIGHT
from borrow.papers.svae.models.settings import MultVaeSettings
from borrow.papers.svae.models.states import MultVaeState
from borrow.papers.svae.stopping import StopsEarly


class MultVae(StopsEarly[MultVaeSettings, MultVaeState]):
    """A variational autoencoder of each user's items. It reads other signals only if `rows` says so."""

    name = "multvae"
    uses = frozenset({"events", "ratings"})
    folds_in = True

    @classmethod
    def learn(cls, data: Signals, settings: MultVaeSettings, context: Context) -> MultVaeState:
        return cls.validated(data, settings, context)

    @classmethod
    def train(
        cls, data: Signals, settings: MultVaeSettings, context: Context, validator: NdcgValidator | None
    ) -> MultVaeState:
        require_torch(cls.name)
        from borrow.papers.svae.models.training import train_single

        return train_single(cls, data, settings, context, validator)

    @classmethod
    def memory_needed(cls, data: Signals, settings: MultVaeSettings, context: Context) -> int:
        return footprint(data, per_item=3 * BYTES_A_WEIGHT * settings.latent)

    def score_items(self, queries: Queries) -> Floats:
        return self.state.autoencoder.scores(Behaviours(self.data, queries.history)[self.settings.rows])

    def updated(self, data: Signals, change: Change, context: Context) -> Self:
        state = replace(self.state, autoencoder=self.state.autoencoder.grown(data.n_items))
        return type(self)(self.settings, state, data)
