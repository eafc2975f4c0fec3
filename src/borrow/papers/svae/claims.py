"""What the SVAE paper says of its figures, as checks on ours. Films stand for its MovieLens-10M."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from borrow.evaluation.report.words import figure, percent
from borrow.papers.common.findings import Claim
from borrow.papers.svae.search import PURCHASES_ALONE, SEQUENTIAL, SVAE, WITH_PURCHASES, with_latent

_ABOUT_EQUAL = 0.02
_FLAT_FROM = 100

Pair = tuple[str, str]


def compared(rotor: str, latents: Sequence[int]) -> list[Pair]:
    """The paired tests that `claims` reads."""
    pairs = [("multvae", other) for other in PURCHASES_ALONE[:-1]]
    pairs += [(method, other) for method in (SVAE, rotor) for other in PURCHASES_ALONE]
    return [*pairs, (SVAE, rotor), (SVAE, WITH_PURCHASES), (SVAE, SEQUENTIAL), *_widenings(latents)]


def claims(tests: pl.DataFrame, rotor: str, latents: Sequence[int], simulated: bool) -> list[Claim]:
    """`rotor` is the form that was best on validation purchases, and `latents` ascend."""
    by_pair = {(test["method"], test["against"]): test for test in tests.to_dicts()}

    def check(text: str, better: Sequence[Pair] = (), equal: Sequence[Pair] = ()) -> Claim:
        verdicts = [_surely_better(by_pair[pair]) for pair in better]
        verdicts += [_about_equal(by_pair[pair]) for pair in equal]
        if not verdicts:
            return Claim(text, None, "The plan leaves out what this needs.")
        held = False if False in verdicts else None if None in verdicts else True
        return Claim(text, held, f"NDCG: {'; '.join(_said(by_pair[pair]) for pair in (*better, *equal))}.")

    found = [
        check(
            "Mult-VAE is the best model of purchases alone.", [("multvae", "bpr"), ("multvae", "logistic-mf")]
        ),
        check("SVAE beats the models of purchases alone.", [(SVAE, other) for other in PURCHASES_ALONE]),
        check("RoToR beats the models of purchases alone.", [(rotor, other) for other in PURCHASES_ALONE]),
        check(
            "SVAE is better with unbought browses (B) than with the union (B+P).", [(SVAE, WITH_PURCHASES)]
        ),
    ]
    wider = _widenings(latents)
    if simulated:
        return [
            *found,
            check("SVAE beats RoToR on films.", [(SVAE, rotor)]),
            check("Alternating training beats sequential training on MovieLens.", [(SVAE, SEQUENTIAL)]),
            check("A wider code keeps helping on films.", wider),
        ]
    return [
        *found,
        check("SVAE and RoToR are about equal on a shop's visits.", equal=[(SVAE, rotor)]),
        check("Alternating and sequential training are about equal there.", equal=[(SVAE, SEQUENTIAL)]),
        check(f"A wider code helps there, and is flat above {_FLAT_FROM}.", wider[:1], wider[1:])
        if len(wider) == 2
        else check(f"A wider code helps there, and is flat above {_FLAT_FROM}."),
    ]


def _widenings(latents: Sequence[int]) -> list[Pair]:
    """From the narrowest code to the paper's, and from that to the widest."""
    if _FLAT_FROM not in latents[1:-1]:
        return []
    narrow, usual, wide = map(with_latent, (latents[0], _FLAT_FROM, latents[-1]))
    return [(usual, narrow), (wide, usual)]


def _surely_better(test: dict[str, Any]) -> bool | None:
    return {"better": True, "worse": False}.get(test["verdict"])


def _about_equal(test: dict[str, Any]) -> bool | None:
    if test["relative"] is not None and abs(test["relative"]) <= _ABOUT_EQUAL:
        return True
    return None if test["verdict"] == "no evidence" else False


def _said(test: dict[str, Any]) -> str:
    change = figure(test["gain"]) if test["relative"] is None else percent(test["relative"], True)
    return f"{test['method']} {change} against {test['against']} ({test['verdict']})"
