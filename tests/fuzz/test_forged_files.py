import pytest
from formats.make import FOLDER
from fuzz.forgeries import faults

# `test_formats` sees to it that every registered model is among them.
FILES = sorted(FOLDER.glob("*/*.borrow"))


@pytest.mark.slow
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_forgery_under_a_good_checksum_is_refused_or_answers(path, tmp_path):
    assert (
        list(
            faults(path, tmp_path, tries=80 if path.stem == "auto" else 12, seed=path.parent.name + path.stem)
        )
        == []
    )
