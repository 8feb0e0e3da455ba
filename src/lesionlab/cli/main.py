"""The `lesionlab` command."""

from __future__ import annotations

import atexit
import errno
import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from lesionlab.cli import check, console, draft, maps, readers, segment, study
from lesionlab.core.errors import InputError
from lesionlab.core.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": study.demo,
    "draft": draft.draft,
    "check": check.check,
    "run": study.run,
    "predict": study.predict,
    "extract": study.extract,
    "score": study.score,
    "segment": segment.segment,
    "train-segmenter": segment.train_segmenter,
    "map": maps.map_features,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)
app.add_typer(readers.app, name="readers")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"lesionlab {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the release.")
    ] = False,
) -> None:
    """From lesion images to a validated diagnostic model, a report and a reader study.

    To see it work: lesionlab demo -o demo
    """


def main() -> None:
    # Imports make a great many objects that live to the end. Sweeping them again and again costs half a
    # second.
    gc.set_threshold(100_000, 20, 20)
    atexit.register(gc.freeze)
    console.install()
    try:
        app()
    except InputError as error:
        _stop(str(error))
    except OSError as error:
        fix = (
            "Free some space, then" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Put that right, then"
        )
        where = f"{error.filename}: " if error.filename else ""
        _stop(f"{where}{error.strerror or error}. {fix} give the same command again. Finished work is kept.")
    except MemoryError:
        _stop("The computer ran out of memory. Close other programs, or use fewer cores with -j 1.")


def _stop(message: str) -> None:
    console.say(f"Error. {message}", "red")
    sys.exit(console.REFUSED)
