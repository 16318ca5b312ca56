"""The `deltaprop` command. Imports wait until a command runs, so that help is quick."""

import os
import signal
import sys
import warnings
from typing import Annotated

import typer

import deltaprop
from deltaprop import system
from deltaprop.cli import demo, drift, evaluate, export, inspect, predict, train
from deltaprop.cli.console import fail, say

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
)
for command in (
    train.train,
    predict.predict,
    evaluate.evaluate,
    drift.drift,
    inspect.inspect,
    export.export,
    demo.demo,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from deltaprop.operations import engine_in_use

        print(f"{deltaprop.__version__} ({engine_in_use()})")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and the engine.", callback=_show_version),
    ] = False,
) -> None:
    """Train neural networks on a table, and predict with them."""


def main(arguments: list[str] | None = None) -> None:
    """Always ends in SystemExit: 0 for success, 1 for bad input, 2 for bad usage, 3 for drift."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            app(arguments, prog_name="deltaprop")
    except OSError as error:
        if system.is_broken_pipe(error):
            os._exit(1)  # The reader has had enough, and a flush at exit would fail again.
        place = f"{error.filename}: " if error.filename else ""
        fail(f"{place}{error.strerror or error}.")
    except (ValueError, MemoryError, ModuleNotFoundError) as error:
        from deltaprop.operations import InputError

        if isinstance(error, ValueError) and not isinstance(error, InputError):
            raise  # It is a fault of ours, and its traceback is needed.
        fail(str(error) or "Out of memory. Train in pieces, with --stream.")


def run() -> None:
    # Leaving by an exception removes a half-written file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    system.prepare_output()
    os.environ.setdefault("MPLBACKEND", "agg")
    main()
