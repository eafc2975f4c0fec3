"""GC-MC: van den Berg, Kipf and Welling, "Graph Convolutional Matrix Completion" (2017).

One convolution over the graph of ratings, with a table of messages for each level, then a dense layer, then a
bilinear softmax over the levels. The network is in `graph_network`.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from borrow.arrays import Floats
from borrow.data.signals import Signals
from borrow.models.base import Context, Model, Validation
from borrow.models.early_stopping import Stopping
from borrow.models.queries import Queries, QueryPairs
from borrow.models.settings import Search, Settings
from borrow.papers.common.extras import require_torch
from borrow.papers.crcrcf.models.embeddings import Embeddings

Width = Annotated[int, Field(ge=1, le=4096)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Epochs = Annotated[int, Field(ge=1)]


class GcmcSettings(Settings):
    hidden: Annotated[Width, Search(80, 900, log=True)] = 160
    """The width k of the convolution. It runs fastest where each level gets a multiple of 16."""
    embedding: Annotated[Width, Search(16, 96)] = 32
    """The width d of a user's or an item's vector."""
    dropout: Annotated[Dropout, Search(0.3, 0.8)] = 0.6
    """The share of sending nodes, and of hidden units, that each epoch leaves out."""
    accumulate: Literal["concat", "sum"] = "concat"
    """How the levels' messages are joined: `concat`, or `sum` with weights shared from each level upwards."""
    normalise: Literal["symmetric", "left"] = "left"
    """Divide a message by the root of both nodes' degrees (`symmetric`) or by the receiver's (`left`)."""
    activation: Literal["identity", "relu"] = "identity"
    """What follows the dense layer: `identity` as in the original code, or `relu` as in the CRCRCF paper."""
    bases: Annotated[int, Field(ge=0, le=64)] = 2
    """How many matrices the levels' decoders are mixed from; 0 gives each level its own."""
    levels: Annotated[int, Field(ge=2, le=128)] = 16
    """The most rating levels. A finer scale is cut into this many bands of about equal size."""
    learning_rate: Annotated[float, Field(gt=0), Search(0.005, 0.05, log=True)] = 0.03
    """Adam's step size."""
    epochs: Epochs = 2000
    """The most full-batch steps."""
    patience: Epochs = 300
    """Stop after this many epochs without a lower RMSE on validation rows."""
    averaging: Annotated[float, Field(ge=0, lt=1)] = 0.995
    """The decay of the moving average of the weights that predicts; 0 predicts with the last weights."""
    stopping: Stopping = "refit"
    """`validate` stops early on a tenth of the ratings; `refit` then trains on them all for as long, unless
    the effort is `quick`; `none` trains on them all for every epoch."""


@dataclass(frozen=True, eq=False)
class GraphState:
    embeddings: Embeddings
    epochs: int
    """How long the last network was trained."""
    validation: tuple[Validation, ...]

    def check(self, data: Signals) -> None:
        self.embeddings.check(data.n_users, data.n_items)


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
