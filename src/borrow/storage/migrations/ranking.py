"""`auto`'s ranking in formats 1 and 2: one stacked matrix, and a re-ranker that knew features by position."""

from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from borrow.arrays import SparseRows, require
from borrow.data.signals import Signals
from borrow.kernels.matrices import row_range
from borrow.storage.packing import Arrays, pack

Outline = dict[str, Any]

_RETRIEVERS = {
    "within": "item-knn",
    "regression": "sparse-ease",
    "two steps": "two-hop",
    "across": "target-knn",
    "bridge": "cross-domain",
    "visits": "co-visitation",
    "alike": "content-knn",
    "profile": "user-profile",
    "trending": "trending",
    "own": "repeat",
}
_WEIGHTINGS = {"items": "count", "fresh": "last time", "recent": "decayed count"}
_COLD_START_WEIGHT = 8


def ranking_outline(ranking: Outline, arrays: Arrays) -> Outline:
    index, network = ranking["ranker"]["index"], ranking["ranker"]["blend"]
    sources = [f"{each['signal']}{'+' if each['liked'] else '-'}" for each in index["sources"]]
    retrievers = _sparse_retrievers(index, sources, arrays)
    scores = _input_names(retrievers, sources)
    timed = {each["source"] for each in retrievers[-1][1]["inputs"] if each["weighting"] == "last time"}
    of_items, of_users = _statistics(index["sources"], sources, timed)
    by_name = dict(retrievers)
    by_name["trending"] |= {"order": index["order"], "statistics": index["item_features"], "names": of_items}
    by_name["repeat"]["timed"] = bool(timed)
    describers = index.get("describers", {})
    if "content-knn" in by_name:
        nothing = {"encoders": {"side": "item", "attributes": [], "reviews": []}, "parts": []}
        by_name["content-knn"]["encoder"] = describers.get("item", nothing)
    if "user-profile" in by_name:
        by_name["user-profile"]["encoder"] = describers.get("user")
        no_users = SparseRows(np.zeros(1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
        by_name["user-profile"]["profiles"] = (index["profiles"] or [None])[0] or pack(no_users, arrays)

    names = ["svd", "content-svd"] if "content-knn" in by_name else ["svd"]
    spaces = [
        (
            name,
            {
                "inputs": [_input(each, 0) for each in own["seedings"]],
                "vectors": own["items"],
                "other_domains": own["others"],
            },
        )
        for name, own in zip(names[len(names) - len(index["spaces"]) :], index["spaces"], strict=True)
    ]
    features = ["retrieval score", *(f"{name}, {form}" for form in ("share", "score") for name in scores)]
    features += [f"{name}, cosine" for name in _input_names(spaces, sources)] + of_items + of_users
    if "user" in describers:
        features.append("user-profile: share for a user with no rows")
        arrays[network["linear"]] = np.append(arrays[network["linear"]], np.float32(_COLD_START_WEIGHT))
        arrays[network["hidden"]] = np.pad(arrays[network["hidden"]], ((0, 1), (0, 0)))
    generator = {"sources": index["sources"], "retrievers": [list(each) for each in retrievers + spaces]}
    reranker = {"features": features, "network": network}
    return {
        "ranker": {
            "generator": generator,
            "reranker": reranker,
            "n_candidates": ranking["ranker"]["candidates"],
        },
        "baselines": ranking["floors"],
        "weights": ranking["weights"],
        "validation": ranking["validation"],
    }


def with_item_encoder(ranking: Any, data: Signals) -> Any:
    """Format 1 stored none. Each column gets the weight of its signal."""
    from borrow.features.encoders import Encoders, link_blocks
    from borrow.features.feature_encoder import FeatureEncoder

    encoders = Encoders.of(data, "item")
    blocks = encoders.attribute_blocks(data.attributes, data.n_items) + link_blocks(data, "item")
    blocks += encoders.review_blocks(data.in_catalogue, data.n_items)
    widths = {(block.signal, block.name): block.n_columns for block in blocks}
    encoder = FeatureEncoder.of(
        encoders, widths, {name: ranking.weights.get(name[0], 1.0) for name in widths}
    )
    generator = ranking.ranker.generator
    retrievers = (
        replace(each, encoder=encoder) if each.name == "content-knn" else each
        for each in generator.retrievers
    )
    return replace(
        ranking, ranker=replace(ranking.ranker, generator=replace(generator, retrievers=tuple(retrievers)))
    )


def _sparse_retrievers(index: Outline, sources: list[str], arrays: Arrays) -> list[tuple[str, Outline]]:
    """The stack's last matrix was the identity, which the user's own items went through."""
    groups = [list(group) for _, group in groupby(index["channels"], lambda each: each["first_row"])]
    kinds = (
        [group[0].get("kind") for group in groups] if groups[0][0].get("kind") else _kinds_in_format_1(groups)
    )
    require(kinds[-1] == "own", "a retriever is missing")
    stack = SparseRows(*(arrays.pop(index["walks"][name]) for name in SparseRows._fields))
    stack = stack._replace(indptr=stack.indptr.astype(np.int64))
    retrievers = []
    for kind, (group, following) in zip(kinds, pairwise(groups), strict=False):
        matrix = row_range(stack, group[0]["first_row"], following[0]["first_row"])
        retrievers.append(
            (
                _RETRIEVERS[kind],
                {
                    "inputs": [_input(each["seeding"], each["trust"]) for each in group],
                    "part": sources[group[0]["seeding"]["source"]] if kind in ("across", "bridge") else "",
                    "matrix": pack(matrix, arrays),
                },
            )
        )
    others = sum(each["trust"] for group in groups[:-1] for each in group)
    return [
        *retrievers,
        ("repeat", {"inputs": [_input(each["seeding"], each["trust"] / others) for each in groups[-1]]}),
    ]


def _kinds_in_format_1(groups: list[list[Outline]]) -> list[str]:
    """They follow from how each matrix is read, and from the order in which the matrices were built."""
    readers = [[each["seeding"] for each in group] for group in groups]
    has_ease = readers[1:2] == [[{"reading": "pooled", "source": 0}]]
    kinds = ["regression", "two steps", "within"] if has_ease else ["within"]
    by_reading = {"pooled": "alike", "profile": "profile", "everyone": "trending"}
    for at in range(len(kinds), len(readers) - 1):
        first, *others = readers[at]
        across = "bridge" if kinds[-1] == "across" and readers[at - 1] == [first] else "across"
        kinds.append(by_reading.get(first["reading"], "visits" if others else across))
    return [*kinds, "own"]


def _input(seeding: Outline, weight: float) -> Outline:
    weighting = _WEIGHTINGS.get(seeding["reading"], seeding["reading"])
    return {"weighting": weighting, "source": seeding["source"], "weight": weight}


def _input_names(retrievers: list[tuple[str, Outline]], sources: list[str]) -> list[str]:
    return [
        f"{name} {own.get('part', '')}".strip() + f": {each['weighting']} of {sources[each['source']]}"
        for name, own in retrievers
        for each in own["inputs"]
    ]


def _statistics(outlines: list[Outline], sources: list[str], timed: set[int]) -> tuple[list[str], list[str]]:
    """The names of the features of an item, and of a user."""
    of_items, of_users = [], [f"items in {sources[0]}", "no target rows", "rows for an item"]
    for at, (source, name) in enumerate(zip(outlines, sources, strict=True)):
        days = () if at not in timed else (1, 5) if at else (1, 5, 25, 125)
        if source["in_catalogue"]:
            of_items += [
                f"item: {each} in {name}"
                for each in ("users", "conversion", *(f"decayed {n}d" for n in days))
            ]
        if at:
            of_users += [f"items in {name}"] + [f"target items in {name}"] * source["in_catalogue"]
    return of_items, [f"user: {name}" for name in of_users + ["active within week"] * bool(timed)]
