import os
from pathlib import Path
from typing import Annotated

from typer import Option

from borrow.cli import options
from borrow.cli.console import say
from borrow.errors import BorrowError


def command(
    model: options.ModelPath,
    port: Annotated[int, Option(metavar="N", help="0 takes any that is free.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Any address but loopback needs a token.")
    ] = "127.0.0.1",
    workers: Annotated[int, Option(metavar="N", help="Processes, each with its own copy of the model.")] = 1,
    token_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="Holds the bearer token that callers must send. Default: BORROW_TOKEN."),
    ] = None,
    allow_updates: Annotated[
        bool, Option("--allow-updates", help="Let POST /update change the model file.")
    ] = False,
) -> None:
    """Answer over HTTP, and reload the model whenever its file is replaced."""
    from borrow._utils.files import check_writable
    from borrow.serving import Service, serve

    if allow_updates:
        check_writable(model)
    serve(Service(model, _token(token_file), allow_updates, say), host, port, workers)


def _token(file: Path | None) -> str | None:
    if file is None:
        return os.environ.get("BORROW_TOKEN")
    try:
        return file.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        # Not named, as it may be the token itself.
        raise BorrowError(f"cannot read the --token-file ({error.strerror}); check its path") from error
