"""The model loader under atheris (`pip install atheris`). A file must load or be refused.

    PYTHONPATH=tests python -m fuzz.loader -max_total_time=180 -artifact_prefix=/tmp/

An input chooses a committed file, then edits the bytes of its header, or of its outline or one of
its arrays with the checksum made to match.
"""

import contextlib
import json
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris
import numpy as np

with atheris.instrument_imports(include=["borrow"]):
    import borrow.storage

from formats.make import FOLDER
from fuzz.damage import Contents

FILES = [(path.read_bytes(), Contents.of(path)) for path in sorted(FOLDER.glob("*/*.borrow"))]


def edited(original, choices, within=None):
    data = bytearray(original)
    for _ in range(choices.ConsumeIntInRange(1, 3)):
        start = choices.ConsumeIntInRange(0, within or len(data))
        length = choices.ConsumeIntInRange(1, 4)
        data[start : start + length] = choices.ConsumeBytes(length).ljust(length, b"0")
    return bytes(data)


def try_input(data):
    choices = atheris.FuzzedDataProvider(data)
    whole, contents = choices.PickValueInList(FILES)

    def edit_outline(forged):
        with contextlib.suppress(ValueError):
            forged.parts = dict(json.loads(edited(json.dumps(forged.parts).encode(), choices)))

    def edit_array(forged):
        name, array = choices.PickValueInList(list(forged.arrays.items()))
        values = np.frombuffer(edited(array.tobytes(), choices)[: array.nbytes], array.dtype)
        forged.arrays[name] = values.reshape(array.shape)

    if edit := choices.PickValueInList([None, edit_outline, edit_array]):
        contents.forge(edit, path)
    else:
        path.write_bytes(edited(whole, choices, within=8 + int.from_bytes(whole[:8], "little")))
    with contextlib.suppress(borrow.ModelFileError), warnings.catch_warnings(action="ignore"):
        borrow.load(path)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "model.borrow")
        atheris.Setup([*sys.argv, "-len_control=0", "-max_len=48"], try_input)
        atheris.Fuzz()
