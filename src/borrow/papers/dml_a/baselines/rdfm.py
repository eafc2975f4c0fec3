"""R-DFM: Fu and others, "Deeply Fusing Reviews and Contents for Cold Start Users in Cross-Domain
Recommendation Systems", AAAI 2019, without the items' descriptions.

It is EMCDR, except that each user's and item's vector is pulled towards the code that a denoising autoencoder
makes of its ratings and reviews. The autoencoder is in `review_fusion`.
"""

from typing import Annotated

from pydantic import Field

from borrow.arrays import Floats
from borrow.data.signals import Signals
from borrow.models.base import Context
from borrow.models.settings import Search
from borrow.papers.common.documents import Corpus
from borrow.papers.common.extras import require_torch
from borrow.papers.common.text_settings import TextSettings
from borrow.papers.common.word_vectors import max_pooled, word_vectors
from borrow.papers.dml_a.baselines.emcdr import EmcdrSettings, Factorised, MappedModel, MappedState
from borrow.papers.dml_a.baselines.least_squares import LeastSquares
from borrow.papers.dml_a.domains import Domain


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


class Rdfm(MappedModel[RdfmSettings]):
    """Factors for each domain that also draw on reviews, and a network that maps users to the target."""

    name = "rdfm"

    @classmethod
    def learn(cls, data: Signals, settings: RdfmSettings, context: Context) -> MappedState:
        require_torch(cls.name)
        from borrow.papers.dml_a.baselines.review_fusion import fuse

        corpus = Corpus.of(data.interactions, settings.vocabulary)
        words = word_vectors(corpus, settings.word_size, settings.word_vectors)

        def factorise(domain: Domain, problem: LeastSquares) -> tuple[Floats, Factorised]:
            rows, reviews = data.interactions[domain.signal], corpus.reviews[domain.signal]
            by_user = max_pooled(reviews.joined(rows.user, rows.n_users), words)
            by_item = max_pooled(reviews.joined(rows.item, rows.n_items), words)
            return fuse(f"Fusing {domain.signal}", problem, by_user, by_item, settings, context)

        return cls.embed_and_map(factorise, data, settings, context)
