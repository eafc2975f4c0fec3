from inspect import getdoc
from typing import Annotated, get_args

from typer import Argument


def command(name: Annotated[str | None, Argument(help="One model to describe.")] = None) -> None:
    """List the models, what each can do, the signals that it uses, and its settings."""
    from borrow.data.signals import Kind
    from borrow.models.live import abilities
    from borrow.models.registry import model_names, model_type

    for model in map(model_type, [name] if name else model_names()):
        print(f"{model.name}: {(getdoc(model) or '').splitlines()[0]}")
        print(f"  tasks:   {', '.join(sorted(model.tasks))}")
        print(f"  can:     {', '.join(abilities(model, model.tasks))}")
        kinds = [kind for kind in get_args(Kind) if kind in model.uses]
        print(f"  signals: {', '.join(kinds) or 'the target only'}")
        for key, field in model.settings_type().model_fields.items():
            default = "(from the data)" if field.default is None else field.default
            print(f"  --set {key}={default}\n        {' '.join((field.description or '').split())}")
        print()
