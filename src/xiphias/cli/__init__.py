"""The command line. Each command is a module of the same name, which defers its slow imports until it runs."""

import errno
import warnings
from importlib import import_module
from typing import Any

import click

from xiphias._version import __version__
from xiphias.errors import XiphiasError

COMMANDS = (
    "demo",
    "train",
    "predict",
    "export",
    "sweep",
    "runs",
    "study",
    "index",
    "simulate",
    "match",
    "map",
    "benchmark",
    "info",
)
SIGINT_EXIT_CODE = 130  # 128 + SIGINT, as shells report it


class CommandError(click.ClickException):
    """Invalid input or a failed operation, reported as one message with exit status 2."""

    exit_code = 2


class LazyCommandGroup(click.Group):
    """Import each command on demand, and convert its exceptions to one error message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"xiphias.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except XiphiasError as error:
            raise CommandError(str(error)) from error
        except OSError as error:
            if error.errno == errno.EPIPE:  # as in `xiphias predict ... | head`, which click handles without a message
                raise
            raise CommandError(f"{error.filename}: {error.strerror}." if error.filename else str(error)) from error
        except MemoryError as error:
            raise CommandError("There is not enough memory for this. Use fewer rows, inputs or neurons.") from error
        except KeyboardInterrupt:
            click.echo("Stopped.", err=True)
            ctx.exit(SIGINT_EXIT_CODE)


def _show_warning(message: Warning | str, *args: Any, **kwargs: Any) -> None:
    click.echo(f"Warning: {message}", err=True)


@click.group("xiphias", cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="xiphias %(version)s")
def main() -> None:
    """Train small neural networks, and learn whether the ocean predicts a catch.

    Start with `xiphias demo`. `xiphias COMMAND --help` describes a command.
    """
