"""The `teems` command."""

import os
import sys
from importlib import import_module
from typing import Any

import click
from click.shell_completion import CompletionItem

from pyteems import __version__
from pyteems._cli._streams import OutputError, guard_standard_streams
from pyteems._cli._warnings import showing_warnings
from pyteems._errors import TeemsError
from pyteems._installation import HAS_CORE, needs_core

# For each kind of reader, its commands and their lines in `teems --help`. Each is the `command` of
# the module with its name, imported only when it runs, so none pays for another's libraries.
_FOR_USERS = {
    "user": "Send and receive messages.",
    "bridge": "Chat from stock XMPP clients.",
}
_SECTIONS = {
    "For researchers": {
        "short-test": "Run the paper's short test.",
        "repro": "Reproduce the paper's Figures 7 and 8.",
        "run": "Run one experiment and check every delivery.",
        "sweep": "Run every combination of some parameters, resumably.",
        "replay": "Play a trace of real messages through the enclaves.",
        "exposure": "Measure what presence gives away in a trace.",
        "plot": "Draw figures from results.",
        "table": "Write results as a LaTeX or Markdown table.",
        "compare": "Give the ratios between two sets of results.",
        "engine": "List the engines, or start one of your own.",
        "bench": "Measure the speed beside a textbook sort.",
        "probe": "Report what this machine offers, and what fits.",
        "audit": "Check that this build's machine code and traffic leak nothing.",
    },
    "For builders of applications": {
        "topic": "Publish and subscribe to events on a board.",
        "plan": "Model the fleet that some clients need, and its cost.",
    },
    "For people who run the messenger": {
        "serve": "Run a messenger's servers.",
        "status": "Show how a messenger's servers are doing.",
        "invite": "Print an invitation for a new user.",
        "evict": "Shut a user out.",
        "backup": "Copy a fleet while it runs.",
        "fleet": "Prepare and check the machines of a fleet.",
        "enclave": "Describe the signed enclaves of this build.",
    },
    "For people who use it": _FOR_USERS,
}
_COMMANDS = {name: line for section in _SECTIONS.values() for name, line in section.items()}
_WITHOUT_CORE = {*_FOR_USERS, "topic"}
_INSTALLED = [name for name in _COMMANDS if HAS_CORE or name in _WITHOUT_CORE]
_INTERRUPTED = 130
_BROKEN_PIPE = 141


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _INSTALLED

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        if cmd_name not in _INSTALLED:
            if ctx.resilient_parsing:  # The shell is completing a word.
                return None
            raise TeemsError(needs_core(f"`teems {cmd_name}`"))
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        """click's own would import every command for its line of help."""
        names = [name for name in _INSTALLED if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=_COMMANDS[name]) for name in names] + options

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _INSTALLED))
        for title, section in _SECTIONS.items():
            if rows := [
                (name.ljust(width), section[name]) for name in _INSTALLED if name in section
            ]:
                with formatter.section(title):
                    formatter.write_dl(rows)
        if not HAS_CORE:
            formatter.write_paragraph()
            formatter.write_text(f"{needs_core('Any other command')}.")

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
