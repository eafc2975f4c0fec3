"""The retrievers of `auto`. docs/contributing.md shows how to add one."""

from borrow.models.auto.ranking.retrievers.base import RETRIEVERS, Candidates, Input, Retriever
from borrow.models.auto.ranking.retrievers.baskets import Reorders
from borrow.models.auto.ranking.retrievers.content import ContentKnn, ContentSvd
from borrow.models.auto.ranking.retrievers.content_map import AttributeMap, EmbeddingMap
from borrow.models.auto.ranking.retrievers.covisitation import Covisitation
from borrow.models.auto.ranking.retrievers.cross_domain import CrossDomain
from borrow.models.auto.ranking.retrievers.embedding_knn import EmbeddingKnn
from borrow.models.auto.ranking.retrievers.item_age import ItemAge
from borrow.models.auto.ranking.retrievers.item_knn import ItemKnn, SparseEase, TargetKnn, TwoHopKnn
from borrow.models.auto.ranking.retrievers.network import SequenceNetwork
from borrow.models.auto.ranking.retrievers.repeat import Repeat
from borrow.models.auto.ranking.retrievers.review_map import ReviewMap
from borrow.models.auto.ranking.retrievers.sequential import (
    ContentTransitions,
    Transitions,
    TwoHopTransitions,
)
from borrow.models.auto.ranking.retrievers.sparse import SparseRetriever
from borrow.models.auto.ranking.retrievers.svd import Svd
from borrow.models.auto.ranking.retrievers.trending import Trending
from borrow.models.auto.ranking.retrievers.user_profile import UserProfile
from borrow.models.auto.ranking.retrievers.vector import VectorRetriever

__all__ = ["RETRIEVERS", "Candidates", "Input", "Retriever", "SparseRetriever", "VectorRetriever"]

RETRIEVERS += [
    Covisitation,  # first, because its rows take the most memory
    SequenceNetwork,
    ItemKnn,
    SparseEase,
    TwoHopKnn,
    TargetKnn,
    CrossDomain,
    Svd,
    ContentKnn,
    ContentSvd,
    AttributeMap,
    EmbeddingMap,
    EmbeddingKnn,
    ReviewMap,
    UserProfile,
    Transitions,
    TwoHopTransitions,
    ContentTransitions,
    Reorders,
    ItemAge,
    Trending,
    Repeat,
]
