"""A short seeded run of the fuzzer's targets, which needs no fuzzer."""

import random

import pytest
from fuzz.parsing import SEEDS, WORDS, parse, seeds


@pytest.mark.parametrize("seed", seeds(), ids=lambda seed: list(SEEDS)[seed[0]].__name__)
def test_a_sound_input_is_read_and_a_spoiled_one_gets_at_worst_one_line(seed):
    list(SEEDS)[seed[0]](seed[1:])
    draw = random.Random(seed)
    for _ in range(4):
        at = draw.randrange(1, len(seed))
        parse(seed[:at] + draw.choice(WORDS).encode() + seed[at + draw.randrange(3) :])
