"""The `teems` command."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from pyteems import __version__
from pyteems._cli._streams import OutputError, guard_standard_streams
from pyteems._cli._warnings import showing_warnings
from pyteems._errors import TeemsError

# Name: (module in this package that defines `command`, its line in `teems --help`).
# A module is imported only when its command runs, so no command pays for another's libraries.
_COMMANDS = {
    "short-test": ("short_test", "Run the paper's short test."),
    "run": ("run", "Run one experiment and check every delivery."),
    "sweep": ("sweep", "Run every combination of some parameters, resumably."),
    "repro": ("repro", "Reproduce the paper's Figures 7 and 8."),
    "replay": ("replay", "Play a trace of real messages through the enclaves."),
    "exposure": ("exposure", "Measure what presence gives away in a trace."),
    "plot": ("plot", "Draw figures from results."),
    "table": ("table", "Write results as a LaTeX or Markdown table."),
    "compare": ("compare", "Give the ratios between two sets of results."),
    "engine": ("engine", "List the engines, or start one of your own."),
    "enclave": ("enclave", "Describe the signed enclaves of this build."),
    "probe": ("probe", "Report what this machine offers, and what fits."),
    "plan": ("plan", "Model the fleet that some clients need, and its cost."),
    "bench": ("bench", "Measure the speed beside a textbook sort."),
    "serve": ("serve", "Run a messenger's servers."),
    "status": ("status", "Show how a messenger's servers are doing."),
    "invite": ("invite", "Print an invitation for a new user."),
    "fleet": ("fleet", "Prepare and check the machines of a fleet."),
    "audit": ("audit", "Check that this build's machine code and traffic leak nothing."),
    "user": ("user", "Send and receive messages."),
}
_INTERRUPTED = 130
_BROKEN_PIPE = 141


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{_COMMANDS[cmd_name][0]}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in _COMMANDS.items()])

    def main(self, *args: Any, **kwargs: Any) -> Any:
        guard_standard_streams()
        # Commands only save figures, and matplotlib fails to load if this names what is absent.
        os.environ.pop("MPLBACKEND", None)
        try:
            return super().main(*args, **kwargs)
        except OutputError as error:
            if error.reader_left:  # As after `| head`, which needs no comment.
                sys.exit(_BROKEN_PIPE)
            sys.exit(f"error: {error}")

    def invoke(self, ctx: click.Context) -> object:
        try:
            with showing_warnings():
                return super().invoke(ctx)
        except TeemsError as error:
            click.echo(f"error: {printable(str(error))}", err=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(_INTERRUPTED)


def printable(text: str) -> str:
    """Messages quote files and other machines, which must not control the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="teems")
def main() -> None:
    """Messaging that hides who talks to whom, and the experiments that measure it."""
