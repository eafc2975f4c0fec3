"""A model of ratings that trains on a GPU is as good as on a CPU. The two draw different random numbers."""

import pytest
import torch
from planted_domains import BOOKS, COLD_TEST, FILMS, TRAIN, WARM_TEST, domains
from planted_ratings import as_thumbs, fit, rmse

import borrow

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GRAPH = {"epochs": 150, "stopping": "validate"}
DUAL = {"epochs": 10, "batch": 512, "learning_rate": 0.02, "vector_penalty": 1, "stopping": "validate"}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gcmc", GRAPH),
        ("gcmc", GRAPH | {"epochs": 400, "accumulate": "sum", "normalise": "symmetric", "bases": 0}),
        ("crcrcf", GRAPH | {"thumbs_epochs": 100, "restricted_epochs": 150}),
        ("emcdr", {}),
        ("rdfm", {}),
        ("dml-a", DUAL),
        ("dml-a", DUAL | {"attention": "token", "tables": "lazy", "map": "projected"}),
    ],
)
def test_is_as_accurate_as_on_a_cpu(name, settings):
    signals = domains(books=BOOKS) | {"likes": borrow.Ratings(as_thumbs(FILMS.opinions(5_000)))}
    on_cpu, on_gpu = (
        fit(TRAIN, name, settings | {"device": device}, **signals) for device in ("cpu", "cuda")
    )
    for test in (WARM_TEST, COLD_TEST):
        assert rmse(on_gpu, test) == pytest.approx(rmse(on_cpu, test), rel=0.08)
