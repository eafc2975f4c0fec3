"""One method on one cut. CRCRCF goes step by step, so that runs share every step that they can."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from borrow.arrays import Floats, Mask
from borrow.models.base import Context
from borrow.models.registry import model_type
from borrow.models.training.early_stopping import TrainingSet
from borrow.models.training.validators import RmseValidator
from borrow.papers.common.lab import Bench, Lab
from borrow.papers.common.scoring import Errors, fitted, predicted
from borrow.papers.crcrcf.models.embeddings import SIDES, GraphState
from borrow.papers.crcrcf.models.graph_training import EPOCHS_UNVALIDATED, RatingSet, train_graph
from borrow.papers.crcrcf.models.settings import CrcrcfSettings, GcmcSettings
from borrow.papers.crcrcf.models.steps import MapSettings, Thumbs, anchors_of, embed_thumbs, restrict
from borrow.papers.crcrcf.splits import Cut, Division, divided, for_likes, for_stars
from borrow.papers.crcrcf.thumbs import thumbs


@dataclass(frozen=True)
class Run:
    cut: Cut
    model: str
    settings: Mapping[str, object]
    region: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Scores:
    overall: Errors
    region_d: Errors
    stars_only: Errors
    in_both: Errors
    """The pairs of A1, and those of A2."""
    epochs: int
    """How long the last network was trained, if there was one."""


@dataclass(frozen=True)
class Graph:
    cut: Cut
    settings: GcmcSettings


@dataclass(frozen=True)
class Map:
    stars: Graph
    likes: Graph
    settings: MapSettings


def stars(bench: Bench, graph: Graph) -> GraphState:
    context = bench.context(graph.cut.sample.repeat)
    training = _training_set(divided(bench, graph.cut), graph.settings, context)
    return train_graph(training, graph.settings, context).state


def likes(bench: Bench, graph: Graph) -> Thumbs:
    liked = thumbs(divided(bench, graph.cut).train)
    return embed_thumbs(liked, graph.settings, bench.context(graph.cut.sample.repeat))


def anchors(bench: Bench, task: Map) -> Floats:
    cut = task.stars.cut
    own, liked = bench.once(stars, task.stars).embeddings, bench.once(likes, task.likes)
    return anchors_of(
        divided(bench, cut).train.target, own, liked, task.settings, bench.context(cut.sample.repeat)
    )


def evaluate_run(bench: Bench, run: Run) -> Scores:
    division = divided(bench, run.cut)
    pairs, epochs = division.evaluated, 0
    if run.model in ("gcmc", "crcrcf"):
        state = _network(bench, run, division)
        prediction, epochs = state.embeddings.ratings(pairs.user, pairs.item), state.epochs
    else:
        # Candidates are only ranked, so they skip the second fit on all of their rows.
        context = replace(
            bench.context(run.cut.sample.repeat), effort="quick" if run.cut.validating else "normal"
        )
        prediction = predicted(fitted(run.model, run.settings, division.train, context), pairs)

    def errors(chosen: Mask | slice) -> Errors:
        assert pairs.rating is not None
        return Errors.of(pairs.user[chosen], pairs.rating[chosen], prediction[chosen])

    in_d, in_both = division.region_d(run.region), division.in_both
    return Scores(errors(slice(None)), errors(in_d), errors(~in_both), errors(in_both), epochs)


def evaluate_runs(lab: Lab, step: str, runs: Sequence[Run]) -> list[Scores]:
    """Shared steps go first, or runs side by side would each make their own."""
    runs = [run if model_type(run.model).uses else replace(run, cut=for_stars(run.cut)) for run in runs]
    maps = [task for run in runs if run.model == "crcrcf" for task in _maps(run)]

    def each_once(name: str, work: Callable[[Bench, Any], object], tasks: Iterable[object]) -> None:
        if distinct := list(dict.fromkeys(tasks)):
            lab.map(f"{step}: {name}", work, distinct)

    each_once("stars", stars, (task.stars for task in maps))
    each_once("likes", likes, (task.likes for task in maps))
    each_once("maps", anchors, maps)
    return lab.map(step, evaluate_run, runs)


def _network(bench: Bench, run: Run, division: Division) -> GraphState:
    if run.model == "gcmc":
        return bench.once(stars, Graph(for_stars(run.cut), GcmcSettings.parse(run.model, run.settings)))
    settings, maps = CrcrcfSettings.parse(run.model, run.settings), _maps(run)
    first = bench.once(stars, maps[0].stars)
    anchored = first.embeddings.with_vectors(*(bench.once(anchors, task) for task in maps))
    if settings.variant == "direct":
        return replace(first, embeddings=anchored)
    context = bench.context(run.cut.sample.repeat)
    return restrict(_training_set(division, settings, context), anchored, settings, context).state


def _maps(run: Run) -> list[Map]:
    settings = CrcrcfSettings.parse(run.model, run.settings)
    graphs = Graph(for_stars(run.cut), settings.for_stars), Graph(for_likes(run.cut), settings.for_thumbs)
    return [Map(*graphs, MapSettings.of(settings, side)) for side in SIDES]


def _training_set(division: Division, settings: GcmcSettings, context: Context) -> RatingSet:
    if division.held is not None:
        return TrainingSet(division.train, RmseValidator(division.train, division.held, context))
    if settings.stopping == "none":
        return TrainingSet(division.train, None)
    return TrainingSet(division.train, None, EPOCHS_UNVALIDATED)
