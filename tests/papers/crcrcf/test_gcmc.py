from dataclasses import replace
from math import log

import numpy as np
import polars as pl
import pytest
import torch
from planted_ratings import World, as_thumbs, fit, predict, rmse

from borrow import ModelFileError
from borrow._utils.execution import local_executor, no_progress
from borrow.data.signals import Interactions
from borrow.models.base import Context
from borrow.models.training.early_stopping import Schedule
from borrow.models.training.neural import Phase, session, train
from borrow.papers.crcrcf.models import operations
from borrow.papers.crcrcf.models.embeddings import Embeddings
from borrow.papers.crcrcf.models.graph_network import GraphNetwork, levels_of
from borrow.papers.crcrcf.models.graph_training import Pull, mean_loss
from borrow.papers.crcrcf.models.settings import GcmcSettings

ZERO = np.zeros(1, np.int32)


def network_of(edges, executor=None, **settings):
    edges = (
        pl.DataFrame(edges, ["user", "item", "rating"], orient="row") if isinstance(edges, list) else edges
    )
    rows = Interactions.from_rows(edges, edges["user"].max() + 1, edges["item"].max() + 1)
    context = Context(device="cpu")
    with session(replace(context, executor=executor or context.executor), "test") as place:
        return GraphNetwork(rows, GcmcSettings(**settings), place).eval()


def decoder(levels, mixture, users=((1,),), items=((1,),), basis=((1,),)):
    arrays = (users, items, [basis], np.reshape(mixture, (-1, 1)), levels)
    return Embeddings(*(np.array(values, np.float32) for values in arrays))


@pytest.mark.parametrize(("normalise", "expected"), [("symmetric", (8.156854, 4.949747)), ("left", (6.5, 7))])
def test_the_encoder_counts_degrees_over_all_levels(normalise, expected):
    network = network_of([(0, 0, 5), (0, 1, 3), (1, 0, 3)], hidden=1, accumulate="sum", normalise=normalise)
    # A level's weights are its own plus those below: W_3 = (7, 8) and W_5 = (5, 8).
    network.messages.data[2:, :, 0] = torch.tensor([[7.0, -2], [8, 0]])
    assert network.convolved()[:2, 0].tolist() == pytest.approx(expected, abs=1e-6)


def test_the_prediction_is_the_expected_level():
    logits = [0, 0, 0, log(2), log(5)]
    assert decoder(range(1, 6), logits).ratings(ZERO, ZERO) == pytest.approx(3.9)
    assert decoder(range(1, 6), [0] * 5).ratings(ZERO, ZERO) == 3
    assert decoder(np.arange(1, 11) / 2, [0] * 10).ratings(ZERO, ZERO) == 2.75


def test_the_loss_is_the_nll_at_the_true_level():
    network = network_of([(0, item, item + 1) for item in range(5)], embedding=1, bases=0)
    network.bases.data[:, 0, 0] = torch.tensor([0, 0, 0, log(2), log(5)])
    only_the_four = torch.tensor([[1.0], [0], [0], [0], [1], [0]])
    assert network.nll(only_the_four).item() - 4 * log(5) == pytest.approx(1.609438, abs=1e-6)


def test_the_user_is_on_the_left_of_the_decoder():
    basis = [[0, 2], [3, 0]]
    chance = decoder([0, 1], [0, 1], [[1, 0]], [[0, 1]], basis).ratings(ZERO, ZERO)[0]
    assert log(chance / (1 - chance)) == pytest.approx(2, abs=1e-5)
    network = network_of([(0, 0, 1), (0, 1, 0)], embedding=2)
    network.bases.data[0] = torch.tensor(basis)
    nll = network.nll(torch.tensor([[1.0, 0], [0, 1], [0, 0]])).item()
    assert nll == pytest.approx(-log(chance) + log(2), abs=1e-6)


def pull_on(network, offsets, penalty, per_rating=False):
    own = network.embeddings()
    users, items = np.split(np.array(offsets, np.float32), [network.n_users])
    return Pull(own.with_vectors(own.of("user") - users, own.of("item") - items), penalty, per_rating, 0)


@pytest.mark.parametrize(("per_rating", "expected"), [(False, 3.818876), (True, 4.318876)])
def test_the_restricted_loss(per_rating, expected):
    # The second user, who sits on their anchor, only brings in the other three levels.
    network = network_of([(0, 0, 1), (0, 1, 2), (1, 2, 3), (1, 3, 4), (1, 4, 5)], embedding=2)
    network.bases.data.zero_()
    pull = pull_on(network, [(1, 2), (0, 0), (1, 0), *[(0, 0)] * 4], 0.1, per_rating)
    (loss,) = mean_loss(network, pull)()
    assert 5 * loss.item() - 3 * log(5) == pytest.approx(expected, abs=2e-6)


def test_without_a_penalty_the_restricted_network_is_the_plain_one():
    plain, restricted = (network_of(World(20, 10).stars(100)) for _ in range(2))
    for network, pull in ((plain, None), (restricted, pull_on(restricted, np.ones((30, 32)), 0))):
        train("", network, [Phase.adam(network, 0.01, mean_loss(network, pull))], Schedule(5), no_progress)
    assert torch.equal(plain(), restricted())


def written_out(network, edges, weights, anchors, penalty):
    """The summed loss from dense matrices, in double precision."""
    settings, n_users = network.settings, network.n_users
    user, item = edges["user"].to_numpy(), edges["item"].to_numpy() + n_users
    level = np.searchsorted(network.levels, edges["rating"])
    links = np.zeros((len(network.levels), len(anchors), len(anchors)))
    links[level, user, item] = links[level, item, user] = 1
    degree = links.sum(axis=(0, 2))
    links /= np.sqrt(np.outer(degree, degree)) if settings.normalise == "symmetric" else degree[:, None]
    tables = weights["messages"].transpose(1, 0, 2)
    hidden = (links @ tables.cumsum(0)).sum(0) if settings.accumulate == "sum" else np.hstack(links @ tables)
    vectors = np.maximum(hidden, 0) @ weights["dense"]
    vectors = np.maximum(vectors, 0) if settings.activation == "relu" else vectors
    logits = np.einsum("nd,sde,ne,rs->nr", vectors[user], weights["bases"], vectors[item], weights["mixture"])
    nll = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(level)), level]
    return nll.sum() + penalty * np.sum((vectors - anchors) ** 2)


@pytest.mark.parametrize("compiled_on", [{"cpu"}, set()], ids=["kernels", "as on a GPU"])
@pytest.mark.parametrize(
    ("scale", "settings"),
    [
        (lambda rows: rows, {"hidden": 80, "normalise": "left"}),
        (lambda rows: rows, {"hidden": 7, "accumulate": "sum", "bases": 0, "activation": "relu"}),
        (
            lambda rows: as_thumbs(rows.with_columns(pl.col("rating") - 3)),
            {"hidden": 6, "normalise": "symmetric"},
        ),
    ],
)
def test_gradients_match_finite_differences(scale, settings, compiled_on, monkeypatch):
    monkeypatch.setattr(operations, "_COMPILED_ON", compiled_on)
    edges, random = scale(World(12, 9).stars(70)), np.random.default_rng(0)
    network = network_of(edges, embedding=5, **settings)
    network.messages.data *= 10
    pull = pull_on(network, random.normal(size=(21, 5)), 0.3)
    anchors = np.vstack([pull.anchors.of("user"), pull.anchors.of("item")])
    weights = {name: values.double().numpy() for name, values in network.state_dict().items()}
    (loss,) = mean_loss(network, pull)()
    (70 * loss).backward()
    assert 70 * loss.item() == pytest.approx(written_out(network, edges, weights, anchors, 0.3), rel=1e-5)
    for name, values in network.named_parameters():
        step = 1e-7 * random.normal(size=values.shape)
        up, down = (
            written_out(network, edges, weights | {name: weights[name] + way}, anchors, 0.3)
            for way in (step, -step)
        )
        assert (values.grad.numpy() * step).sum() == pytest.approx((up - down) / 2, rel=1e-3, abs=1e-12)


def test_blocks_and_threads_change_no_gradient(monkeypatch):
    def gradient(executor=None):
        network = network_of(World(40, 30).stars(600), executor).train()
        next(mean_loss(network, None)()).backward()
        return network.messages.grad

    whole = gradient()
    monkeypatch.setattr(operations, "_ENTRIES_A_BLOCK", 7)
    with local_executor(3) as executor:
        assert torch.equal(gradient(executor), whole)


@pytest.mark.parametrize("rate", [0, 0.3, 0.7])
def test_dropout_keeps_the_mean_and_gates_the_gradient(rate):
    values = torch.tensor([2.0, -1]).repeat(50_001, 1).requires_grad_()
    with session(Context(device="cpu"), "test") as place:
        out, scale = operations.relu_and_drop(values, rate, place)
    out.sum().backward()
    assert (out[:, 0] == 0).float().mean().item() == pytest.approx(rate, abs=0.01)
    assert (scale * out).mean(dim=0).tolist() == pytest.approx([2, 0], abs=0.05)
    assert torch.equal(values.grad, (out > 0).float())


def test_a_dropped_node_is_silent_on_every_level():
    network = network_of([(user, 0, 1 + user % 2) for user in range(4)], dropout=0.5).train()
    heard = {tuple(network.convolved()[:4].any(dim=1).tolist()) for _ in range(30)}
    assert heard == {(True,) * 4, (False,) * 4}


@pytest.mark.parametrize(
    "rating",
    [
        np.linspace(0, 100, 500),
        np.r_[np.zeros(480), 1:21],
        np.r_[1:21, np.full(480, 21)],
        np.r_[0:10, [10] * 900, 11:21],
    ],
)
def test_a_fine_scale_is_cut_into_bands_that_keep_order_and_mean(rating):
    values, level = levels_of(rating.astype(np.float32), 8)
    assert 2 <= len(values) <= 8
    assert (np.diff(level) >= 0).all()
    assert values[level].mean() == pytest.approx(rating.mean(), rel=1e-5)


def test_learns_tastes_that_biases_cannot():
    stars = World().stars(9000)
    model = fit(stars[:8000], "gcmc", {"epochs": 200, "dropout": 0.5})
    assert rmse(model, stars[8000:]) < 0.9 * rmse(fit(stars[:8000], "biases"), stars[8000:])
    (validation,) = model.fitting.validation
    assert validation.scores["gcmc"] < validation.scores["biases"]


def test_a_stranger_is_taken_for_an_average_user():
    stars = World().stars(3000).with_columns((pl.col("rating") + 2).clip(1, 5).replace({3: 1}))
    asked = pl.DataFrame({"user": -1, "item": range(120)})
    guess = predict(fit(stars, "gcmc", {"epochs": 60}), asked)["prediction"].mean()
    assert guess == pytest.approx(stars["rating"].mean(), abs=0.3)


@pytest.mark.parametrize("field", ["users", "items", "bases", "mixture", "levels"])
def test_a_state_of_the_wrong_shape_is_refused(field):
    whole = network_of(World(12, 9).stars(70)).embeddings()
    whole.check(12, 9)
    with pytest.raises(ModelFileError):
        replace(whole, **{field: getattr(whole, field)[1:]}).check(12, 9)
