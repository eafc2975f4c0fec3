import json
import tracemalloc
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from borrow import ModelFileError
from borrow.arrays import Floats, Indices, Offsets
from borrow.storage import FORMAT, open_model_file, write_model_file
from borrow.storage.file import write_contents

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("packing") / "file"


def read(path, kind):
    with open_model_file(path) as file:
        return file.part("value", kind)


def saved_and_read(path, kind, value):
    write_model_file(path, value=value)
    return read(path, kind)


@seeded
@given(
    arrays.arrays(
        st.sampled_from([np.bool_, np.uint8, np.int32, np.int64, np.uint64, np.float32, np.float64]),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
    st.sampled_from([np.asarray, np.transpose, lambda array: np.atleast_1d(array)[::-2]]),
)
def test_any_array_in_any_layout_comes_back_bit_for_bit(path, array, view):
    array = view(array)
    back = saved_and_read(path, NDArray[array.dtype.type], array)
    assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, array.shape, array.tobytes())
    assert back.flags.c_contiguous
    assert back.flags.writeable


@pytest.mark.parametrize(
    ("kind", "last"), [(Floats, np.float32(0.1)), (Offsets, np.int64(2**32)), (Indices, np.int32(-1))]
)
def test_one_late_value_keeps_a_long_array_wide(path, kind, last):
    array = np.append(np.ones(600_000, last.dtype), last)
    np.testing.assert_array_equal(saved_and_read(path, kind, array), array, strict=True)


@dataclass(frozen=True)
class Leaf:
    count: int
    share: float | None
    side: Literal["user", "item"]
    added_later: bool = False


@dataclass(frozen=True)
class Tree:
    leaves: dict[str, tuple[Leaf, ...]]
    pair: tuple[str, int]


LEAVES = st.builds(Leaf, share=st.none() | st.floats(allow_nan=False), added_later=st.booleans())


@seeded
@given(
    st.builds(Tree, leaves=st.dictionaries(st.text(), st.lists(LEAVES, max_size=3).map(tuple), max_size=3))
)
def test_any_outline_comes_back_in_its_order(path, tree):
    back = saved_and_read(path, Tree, tree)
    assert back == tree
    assert list(back.leaves) == list(tree.leaves)


@seeded
@given(st.lists(st.none() | st.text()), st.sampled_from([pl.String, pl.Categorical]))
def test_any_text_comes_back(path, texts, dtype):
    column = pl.Series("id", texts, dtype)
    back = saved_and_read(path, pl.Series, column)
    assert (back.name, back.dtype, back.to_list()) == ("id", dtype, texts)


def forged(path, version, outline, held=None):
    with path.open("wb") as file:
        write_contents(file, version, {"value": outline}, held or {})
    return path


LEAF = {"count": 1, "share": None, "side": "user"}


def test_only_an_earlier_format_may_lack_a_field(path):
    assert read(forged(path, 1, LEAF), Leaf) == Leaf(1, None, "user")
    with pytest.raises(ModelFileError, match="'added_later' is missing"):
        read(forged(path, FORMAT, LEAF), Leaf)


@pytest.mark.parametrize(
    ("outline", "held", "cause"),
    [
        ({"count": 1, "side": "user"}, None, "'share'"),
        (LEAF | {"added_latex": True}, None, "unknown field 'added_latex'"),
        (LEAF, {"0": np.ones(3)}, "belongs to nothing"),
        ([], None, "not a value that it can hold"),
    ],
)
def test_defaults_hide_no_damage_in_an_earlier_format(path, outline, held, cause):
    with pytest.raises(ModelFileError, match=cause):
        read(forged(path, 1, outline, held), Leaf)


def test_the_safetensors_library_reads_our_files_and_we_read_its(path, tmp_path):
    value = (np.arange(3, dtype=np.int32), np.float32([[0.1, 2], [3, 4]]).T, np.array([True]))
    write_model_file(path, value=value)
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    assert json.loads(metadata["borrow"])["parts"] == {"value": ["0", "1", "2"]}
    theirs = load_file(path)
    save_file(theirs, tmp_path / "theirs", metadata)
    ours = read(tmp_path / "theirs", tuple[Indices, Floats, NDArray[np.bool_]])
    for number, array in enumerate(value):
        np.testing.assert_array_equal(theirs[str(number)], array)
        np.testing.assert_array_equal(ours[number], array, strict=True)


def test_neither_saving_nor_loading_holds_a_second_copy(path):
    value = tuple(np.arange(1 << 20, dtype=np.int64).reshape(1024, -1).T for _ in range(8))
    size = sum(array.nbytes for array in value)
    tracemalloc.start()
    try:
        write_model_file(path, value=value)
        saving = tracemalloc.get_traced_memory()[1]
        read(path, tuple[Offsets, ...])
        loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saving < 0.05 * size
    assert size < loading < 1.1 * size


@pytest.mark.parametrize("shape", [(700, 900), (2, 300_000), (1, 3, 300_000)])
def test_a_large_array_is_written_in_row_order(path, shape):
    array = np.asfortranarray(np.arange(np.prod(shape)).reshape(shape))
    np.testing.assert_array_equal(saved_and_read(path, Offsets, array), array, strict=True)


@pytest.fixture
def with_attachments(tmp_path):
    for number in range(2):
        write_model_file(tmp_path / str(number), value=np.arange(5) + number)
    write_model_file(tmp_path / "whole", [tmp_path / "0", tmp_path / "1"], value=np.arange(2))
    return tmp_path / "whole"


def attached(path, number):
    with open_model_file(path) as file, file.attachment(number) as inner:
        assert (file.n_attachments, file.part("value", Offsets).tolist()) == (2, [0, 1])
        return inner.part("value", Offsets).tolist()


def test_an_attachment_is_read_and_checked_only_when_it_is_asked_for(with_attachments):
    assert attached(with_attachments, 1) == [1, 2, 3, 4, 5]
    assert len(load_file(with_attachments)) == 3
    with_attachments.write_bytes(with_attachments.read_bytes()[:-1] + b"?")
    assert attached(with_attachments, 0) == [0, 1, 2, 3, 4]
    with pytest.raises(ModelFileError, match=r"^\S+whole is damaged \(its checksum does not match\); [^;]*$"):
        attached(with_attachments, 1)


def test_one_attachment_cannot_stand_for_another(with_attachments):
    first, second = (with_attachments.with_name(name).read_bytes() for name in "01")
    with_attachments.write_bytes(with_attachments.read_bytes().replace(second, first))
    with pytest.raises(ModelFileError, match="another file's"):
        attached(with_attachments, 1)
