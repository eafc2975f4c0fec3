"""A TOML file of options, named in the place of LOG.

Its keys are the options' own names, so it is turned into words of the command line and parsed with them.
"""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from datetime import date
from pathlib import Path
from typing import Any
from urllib.parse import quote

import typer
from typer.core import TyperCommand

from borrow.errors import SettingError, choices

COMMANDS = ("inspect", "fit", "update", "evaluate", "tune", "reproduce")

_ASSIGNED = ("signal", "domain", "column", "set", "max-per")
"""Options that are written NAME=VALUE, and so are tables in the file."""
_FEEDBACK = ("log", "signal", "domain")
_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")
_PASSWORD = re.compile(r"(://[^:/@]*:)(\$\{\w+\})(?=@)")

Options = dict[str, Any]


def is_config(word: object) -> bool:
    return isinstance(word, str) and word.lower().endswith(".toml")


def expand(words: list[str], name: str, commands: Mapping[str, TyperCommand]) -> list[str]:
    """The words after the command `name`, with what a file among them says in that file's place."""
    command = commands[name]
    context = typer.Context(command)
    parsed, _, _ = command.make_parser(context).parse_args(list(words))
    parameters = _parameters(command)
    typed = {key: parsed[own.name] for key, own in parameters.items() if parsed.get(own.name) is not None}
    file_is_model = name == "update" and is_config(parsed.get("model"))
    if not (file_is_model or is_config(typed.get("log"))) or parsed.get("help"):
        return words
    word = parsed["model"] if file_is_model else typed.pop("log")
    file = _File(Path(word), commands)
    options = file.options(name, typed)

    arguments = [] if "log" in typed or "log" not in options else [file.words("log", options["log"], name)[0]]
    if not arguments and name != "update":
        raise SettingError(f'{word} names no log; add a line such as log = "events.csv"')
    if file_is_model:
        arguments.insert(0, file.model_path())
    added = [
        text
        for key, value in options.items()
        if key != "log"
        for text in file.option_words(key, value, name, context)
    ]
    place = len(words) - 1 - words[::-1].index(word)
    return [*added, *words[:place], *arguments, *words[place + 1 :]]


def _parameters(command: TyperCommand) -> dict[str, Any]:
    """What a file may say to a command, by key."""
    return {
        max(own.opts, key=len).lstrip("-"): own
        for own in command.params
        if own.param_type_name == "option" or own.name == "log"
    }


class _File:
    def __init__(self, path: Path, commands: Mapping[str, TyperCommand]) -> None:
        self._path = path
        self._known = {name: _parameters(command) for name, command in commands.items()}
        try:
            contents = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            raise SettingError(f"cannot read {path}: {error.strerror}; check the path") from error
        except (ValueError, RecursionError) as error:
            raise SettingError(f"{path} is not TOML in UTF-8 ({error}); correct it") from error
        self._sections = {
            name: self._checked(contents.pop(name, {}), known, f"[{name}]")
            for name, known in self._known.items()
        }
        everyones = {key: own for known in self._known.values() for key, own in known.items()}
        self._shared = self._checked(contents, everyones | dict.fromkeys(self._known), "the top")

    def _checked(self, section: object, known: Mapping[str, Any], where: str) -> Options:
        if not isinstance(section, dict):
            raise self._mistake(f"{where} must be a section of its own")
        options: Options = {}
        for spelled, value in section.items():
            key = spelled.replace("_", "-")
            if key not in known:
                raise self._mistake(f"there is no key {spelled!r} at {where}; {choices(key, known, most=50)}")
            if isinstance(value, dict) != (key in _ASSIGNED):
                form = f"a section [{key}] of NAME = VALUE" if key in _ASSIGNED else f"{key} = VALUE"
                raise self._mistake(f"{spelled} has the wrong form; write {form}")
            options[key] = dict(_flattened(value)) if key in _ASSIGNED else value
        return options

    def options(self, name: str, typed: Options) -> Options:
        """What the file adds to those typed: the top, overridden by the command's own section."""
        options = {key: value for key, value in self._shared.items() if key in self._known[name]}
        if name == "reproduce":
            options.pop("set", None)  # there it changes the study's plan, not a model
        if name == "update":
            options.pop("output", None)  # the model that is updated is the one that is replaced
        named = {key: _by_name(value) if key in _ASSIGNED else value for key, value in typed.items()}
        for later in (self._sections[name], named):
            if name == "update" and later.keys() & _FEEDBACK:
                options = _without_feedback(options, later)
            if "model" in later and "set" in options:
                options["set"] = _settings_for(_listed(later["model"]), options, name)
            options |= {
                key: options.get(key, {}) | value if key in _ASSIGNED else value
                for key, value in later.items()
            }
        return {
            key: {entry: value[entry] for entry in value if entry not in named.get(key, ())}
            if key in _ASSIGNED
            else value
            for key, value in options.items()
            if key in _ASSIGNED or key not in typed
        }

    def model_path(self) -> str:
        if (path := self._sections["fit"].get("output", self._shared.get("output"))) is None:
            raise self._mistake('it names no model file; add output = "shop.borrow", or name the model first')
        return self.words("output", path, "fit")[0]

    def option_words(self, key: str, value: Any, name: str, context: typer.Context) -> list[str]:
        own = self._known[name][key]
        option = max(own.opts, key=len)
        if own.is_flag:
            if not isinstance(value, bool):
                raise self._mistake(f"{key} is true or false for {name}; move it to its command's section")
            return [option] * value
        texts = self.words(key, value, name)
        try:
            for text in texts:
                own.process_value(context, [text] if own.multiple else text)
        except typer.TyperException as error:
            raise self._mistake(f"{key} cannot be {value!r}: {error}") from error
        return [word for text in texts for word in (option, text)]

    def words(self, key: str, value: Any, name: str) -> list[str]:
        """A value as it would be typed, once for each time that its option would be given."""
        own = self._known[name][key]
        is_path = re.search("LOG|FILE|DIR|^MODEL$", own.metavar or "") is not None
        if isinstance(value, list) and not own.multiple:
            raise self._mistake(f"{name} takes one {key}, not a list; move the list to its command's section")
        entries = value.items() if key in _ASSIGNED else [(None, entry) for entry in _listed(value)]
        texts = []
        for label, entry in entries:
            text = ",".join(self._text(key, part) for part in _listed(entry))
            text = self._located(text) if is_path else text
            texts.append(text if label is None else f"{label}={text}")
        return texts

    def _text(self, key: str, value: object) -> str:
        if isinstance(value, str):
            if "\0" in value:
                raise self._mistake(f"{key} holds a NUL character; remove it")
            # A password may hold any character, and an address may not.
            value = _PASSWORD.sub(lambda found: found[1] + quote(self._filled(found[2]), safe=""), value)
            return self._filled(value)
        if not isinstance(value, int | float | date):
            raise self._mistake(f"{key} must hold text, numbers or dates")
        return value.isoformat() if isinstance(value, date) else str(value).lower()

    def _filled(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            if found[1]:
                return found[0][1:]
            if found[2] not in os.environ:
                raise self._mistake(f"it needs the environment variable {found[2]}; set it")
            return os.environ[found[2]]

        return _VARIABLE.sub(value, text)

    def _located(self, source: str) -> str:
        """Joined as text, because what follows a # may be SQL, which `Path` would tidy."""
        if source == "-" or re.match(r"[\w+]+://", source):
            return source
        folder = os.path.dirname(self._path)  # noqa: PTH120
        located = os.path.join(folder, os.path.expanduser(source))  # noqa: PTH111, PTH118
        return f"./{located}" if located.startswith("-") else located

    def _mistake(self, problem: str) -> SettingError:
        return SettingError(f"{self._path}: {problem}")


def _without_feedback(options: Options, later: Options) -> Options:
    """Where an update has rows of its own, those that the model was fitted on are not read again."""
    gone = {*options.get("signal", ()), *options.get("domain", ())}
    gone -= {*later.get("signal", ()), *later.get("domain", ())}
    kept = {key: value for key, value in options.items() if key not in _FEEDBACK}
    if "log" not in later:
        kept.pop("where", None)
        gone.add("")
    columns = kept.get("column", {})
    return kept | {"column": {key: columns[key] for key in columns if key.rpartition(".")[0] not in gone}}


def _settings_for(models: list[Any], options: Options, name: str) -> Options:
    """Settings belong to the model beside which they were written, and go when that model does."""
    owner = next(iter(_listed(options.get("model", "auto"))), "auto")
    if name != "evaluate":
        return dict(options["set"]) if owner in models else {}
    owned = {key if "." in key else f"{owner}.{key}": value for key, value in options["set"].items()}
    return {key: value for key, value in owned.items() if key.rpartition(".")[0] in models}


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from (
            _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
        )


def _by_name(assignments: list[str]) -> Options:
    return dict.fromkeys(text.partition("=")[0].strip() for text in assignments)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
