import polars as pl
import pytest
from formats.make import FOLDER, answers
from polars.testing import assert_frame_equal

import borrow
from borrow.models.registry import model_names


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.borrow")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_model_from_any_release_gives_the_answers_that_it_gave(path):
    given = answers(borrow.load(path))
    assert_frame_equal(given, pl.read_csv(path.with_suffix(".csv"), schema=given.schema), abs_tol=1e-3)


def test_every_model_has_a_file_in_some_format():
    assert {path.stem for path in FOLDER.glob("*/*.borrow")} == set(model_names())
