import os
import shlex
import shutil
import subprocess
import sys

import pytest

from borrow.cli import main
from borrow.models.registry import model_names
from borrow.studies import study_names


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("re", ["recommend", "reproduce"]),
        ("fit log.csv --eff", ["--effort"]),
        ("fit log.csv --effort ", ["quick", "normal", "best"]),
        ("fit log.csv --model ", model_names()),
        ("evaluate log.csv --model auto --model ea", ["ease"]),
        ("models tr", ["trending"]),
        ("reproduce ", study_names()),
        ("tune log.csv --model ease --set pe", ["penalty="]),
        ("evaluate log.csv --model ease --set pe", ["penalty="]),
        ("fit log.csv --model unknown --set ", []),
        ("recommend ", []),
    ],
)
def test_what_is_offered(monkeypatch, capsys, line, offered):
    monkeypatch.setenv("_BORROW_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"borrow {line}")
    monkeypatch.setenv("COMP_CWORD", str(line.count(" ") + 1))
    with pytest.raises(SystemExit):
        main([])
    assert capsys.readouterr().out.split() == offered


# Each loads the script as the docs say, then prints what it would offer for a model's name and for a file.
SESSIONS = {
    "bash": """eval "$(_BORROW_COMPLETE=source_bash borrow)"
        COMP_WORDS=(borrow fit x --model ea) COMP_CWORD=4; _borrow_completion borrow; echo "${COMPREPLY[@]}"
        complete -p borrow""",
    "zsh": """compdef() { : }; _arguments() { print -r -- $@ }; _files() { print any-file }
        eval "$(_BORROW_COMPLETE=source_zsh borrow)"
        words=(borrow fit x --model ea) CURRENT=5; _borrow_completion
        words=(borrow fit sh) CURRENT=3; _borrow_completion""",
    "fish": """_BORROW_COMPLETE=source_fish borrow | source
        complete -C 'borrow fit x --model ea'; complete -C 'borrow fit sh'""",
}


@pytest.mark.parametrize(
    ("shell", "files"), [("bash", "-o default"), ("zsh", "any-file"), ("fish", "shop.toml")]
)
def test_each_shell_offers_models_and_files(tmp_path, shell, files):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / "shop.toml").touch()
    (tmp_path / "borrow").write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m borrow "$@"\n')
    (tmp_path / "borrow").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}
    done = subprocess.run(
        [shell, "-c", SESSIONS[shell]], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    for_model, for_file = done.stdout.splitlines()
    assert "ease" in for_model
    assert files in for_file
