import os
import subprocess
import sys

import pytest

SCRIPT = "from borrow.kernels import kernel\n\n@kernel\ndef twice(x):\n    return 2 * x\n\nprint(twice(21))\n"


@pytest.mark.parametrize("writable", [True, False])
def test_a_kernel_runs_whether_or_not_its_code_can_be_cached(tmp_path, writable):
    (tmp_path / "script.py").write_text(SCRIPT)
    # A file in a folder's place stops root too, as permissions would not.
    (home := tmp_path / "home").touch()
    if not writable:
        (tmp_path / "__pycache__").touch()
    env = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(home)) | {"NUMBA_CACHE_DIR": ""}
    done = subprocess.run([sys.executable, tmp_path / "script.py"], env=env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("42\n", "")
    assert any(tmp_path.glob("__pycache__/*.nbi")) == writable
