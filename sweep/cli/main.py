"""The command line. Each command imports what it needs, so that `--help` and `status` start at once."""

import functools
import io
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Option

from sweep.base.errors import StoppedError, SweepError, explaining_os_errors
from sweep.base.version import __version__
from sweep.cli import folders, training

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Expected errors end as a message and an exit status."""

    @functools.wraps(command)
    def guarded(**arguments: Any) -> None:
        try:
            with explaining_os_errors():
                command(**arguments)
        except SweepError as error:
            print(error if isinstance(error, StoppedError) else f"error: {error}", file=sys.stderr)
            raise typer.Exit(error.exit_status) from None
        except KeyboardInterrupt:
            raise typer.Exit(StoppedError.exit_status) from None

    return guarded


for _command in (training.run, training.plan, folders.status, folders.report, folders.export, folders.cancel):
    app.command()(_guarded(_command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ca-sweep {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Does Coordinate Attention help a YOLO detector on your data, and at which ratio?"""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class name may be beyond what the terminal's encoding holds
        sys.stdout.reconfigure(errors="backslashreplace")
