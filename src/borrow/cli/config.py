"""A TOML file of options, named in the place of LOG.

Its keys are the options' own names. Merged with what was typed, they become the parser's `default_map`.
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

_FEEDBACK = ("log", "signal", "domain")
_VARIABLE = re.compile(r"\$(\$?)\{(\w+)\}")
_PASSWORD = re.compile(r"(://[^:/@]*:)(\$\{\w+\})(?=@)")

Options = dict[str, Any]


def is_config(word: object) -> bool:
    return isinstance(word, str) and word.lower().endswith(".toml")


def values_for(name: str, words: list[str], commands: Mapping[str, TyperCommand]) -> Options | None:
    """Every value that the words and a file among them give the command `name`; `None` without a file."""
    context = typer.Context(commands[name])
    parsed, extra, _ = commands[name].make_parser(context).parse_args(list(words))
    values = {parameter: value for parameter, value in parsed.items() if value is not None}
    place = "model" if name == "update" and is_config(values.get("model")) else "log"
    if extra or values.get("help") or not is_config(values.get(place)):
        return None
    file, parameters = _File(Path(values.pop(place)), commands), _parameters(commands[name])
    typed = {key: values[own.name] for key, own in parameters.items() if own.name in values}
    for key, value in file.options(name, typed).items():
        own = parameters[key]
        given = file.value(key, value, own, context)
        values[own.name] = given + typed.get(key, []) if _is_table(own) else given
    if place == "model":
        values["model"] = file.model_path(context)
    elif "log" not in values and name != "update":
        raise file.mistake('it names no log; add a line such as log = "events.csv"')
    return values


def _is_table(parameter: Any) -> bool:
    """Whether an option is written NAME=VALUE, and so is a table in the file."""
    return parameter is not None and "=" in (parameter.metavar or "")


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
            raise self.mistake(f"{where} must be a section of its own")
        options: Options = {}
        for spelled, value in section.items():
            key = spelled.replace("_", "-")
            if key not in known:
                raise self.mistake(f"there is no key {spelled!r} at {where}; {choices(key, known, most=50)}")
            if isinstance(value, dict) != (is_table := _is_table(known[key])):
                form = f"a section [{key}] of NAME = VALUE" if is_table else f"{key} = VALUE"
                raise self.mistake(f"{spelled} has the wrong form; write {form}")
            options[key] = dict(_flattened(value)) if is_table else value
        return options

    def options(self, name: str, typed: Options) -> Options:
        """What the file adds to those typed: the top, overridden by the command's own section."""
        options = {key: value for key, value in self._shared.items() if key in self._known[name]}
        if name == "reproduce":
            options.pop("set", None)  # there it changes the study's plan, not a model
        if name == "update":
            options.pop("output", None)  # the model that is updated is the one that is replaced
        tables = {key for key, own in self._known[name].items() if _is_table(own)}
        named = {key: _by_name(value) if key in tables else value for key, value in typed.items()}
        for later in (self._sections[name], named):
            if name == "update" and later.keys() & _FEEDBACK:
                options = _without_feedback(options, later)
            if "model" in later and "set" in options:
                options["set"] = _settings_for(_listed(later["model"]), options, name)
            options |= later | {key: options.get(key, {}) | later[key] for key in later.keys() & tables}
        return {key: value for key, value in options.items() if key in tables or key not in typed}

    def model_path(self, context: typer.Context) -> Any:
        if (path := self._sections["fit"].get("output", self._shared.get("output"))) is None:
            raise self.mistake('it names no model file; add output = "shop.borrow", or name the model first')
        return self.value("output", path, self._known["fit"]["output"], context)

    def value(self, key: str, value: Any, own: Any, context: typer.Context) -> Any:
        """As the parser would hold it, had it been typed."""
        if isinstance(value, list) and not own.multiple:
            takes = f"{context.command.name} takes one {key}, not a list"
            raise self.mistake(f"{takes}; move the list to its command's section")
        is_path = re.search("LOG|FILE|DIR|^MODEL$", own.metavar or "") is not None

        def text(entry: object) -> str:
            joined = ",".join(self._text(key, part) for part in _listed(entry))
            return self._located(joined) if is_path else joined

        if _is_table(own):
            return [f"{label}={text(entry)}" for label, entry in value.items() if entry is not None]
        given = list(map(text, _listed(value))) if own.multiple else text(value)
        try:
            own.process_value(context, given)
        except typer.TyperException as error:
            raise self.mistake(f"{key} cannot be {value!r}: {error}") from error
        return given

    def _text(self, key: str, value: object) -> str:
        if isinstance(value, str):
            if "\0" in value:
                raise self.mistake(f"{key} holds a NUL character; remove it")
            # A password may hold any character, and an address may not.
            value = _PASSWORD.sub(lambda found: found[1] + quote(self._filled(found[2]), safe=""), value)
            return self._filled(value)
        if not isinstance(value, int | float | date):
            raise self.mistake(f"{key} must hold text, numbers or dates")
        return value.isoformat() if isinstance(value, date) else str(value).lower()

    def _filled(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            if found[1]:
                return found[0][1:]
            if found[2] not in os.environ:
                raise self.mistake(f"it needs the environment variable {found[2]}; set it")
            return os.environ[found[2]]

        return _VARIABLE.sub(value, text)

    def _located(self, source: str) -> str:
        """Joined as text, because what follows a # may be SQL, which `Path` would tidy."""
        if source == "-" or re.match(r"[\w+]+://", source):
            return source
        folder = os.path.dirname(self._path)  # noqa: PTH120
        return os.path.join(folder, os.path.expanduser(source))  # noqa: PTH111, PTH118

    def mistake(self, problem: str) -> SettingError:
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
    """`None` stands for a value that was typed."""
    return dict.fromkeys(text.partition("=")[0].strip() for text in assignments)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
