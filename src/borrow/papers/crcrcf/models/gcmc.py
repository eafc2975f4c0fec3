"""GC-MC: van den Berg, Kipf and Welling, "Graph Convolutional Matrix Completion" (2017).

One convolution over the graph of ratings, with a table of messages for each level, then a dense layer, then a
bilinear softmax over the levels. The network is in `graph_network`.
"""

from typing import TypeVar

from borrow.arrays import Floats
from borrow.data.signals import Signals
from borrow.models.base import Context, Model, Validation
from borrow.models.queries import Queries, QueryPairs
from borrow.models.training.extras import require_torch
from borrow.papers.crcrcf.models.embeddings import GraphState
from borrow.papers.crcrcf.models.settings import GcmcSettings

SettingsT = TypeVar("SettingsT", bound=GcmcSettings)


class GraphModel(Model[SettingsT, GraphState]):
    """A model that predicts with GC-MC's decoder."""

    tasks = frozenset({"rate"})

    @property
    def validation(self) -> tuple[Validation, ...]:
        return self.state.validation

    def score_pairs(self, queries: Queries, pairs: QueryPairs) -> Floats:
        return self.state.embeddings.ratings(queries.user[pairs.query], pairs.item)


class Gcmc(GraphModel[GcmcSettings]):
    """A graph autoencoder of the ratings, which predicts a distribution over the rating levels."""

    name = "gcmc"

    @classmethod
    def learn(cls, data: Signals, settings: GcmcSettings, context: Context) -> GraphState:
        require_torch(cls.name)
        from borrow.papers.crcrcf.models.graph_training import fit_gcmc

        return fit_gcmc(cls.name, data, settings, context)
