"""TEEMS: messaging that hides who talks to whom."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from pyteems._installation import HAS_CORE, needs_core

if TYPE_CHECKING:
    from pyteems._client.client import Client as Client
    from pyteems._client.records import Contact as Contact
    from pyteems._client.records import Event as Event
    from pyteems._client.records import Group as Group
    from pyteems._client.records import Letter as Letter
    from pyteems._client.records import Notice as Notice
    from pyteems._client.records import Question as Question
    from pyteems._client.records import Transfer as Transfer
    from pyteems._errors import TeemsError as TeemsError
    from pyteems._formats.params import Params as Params
    from pyteems._formats.params import Tally as Tally
    from pyteems._formats.policy import Audience as Audience
    from pyteems._formats.tally import TallyRow as TallyRow
    from pyteems._formats.topic import Topic as Topic
    from pyteems._memory_fleet import Frame as Frame
    from pyteems._planner.api import plan as plan
    from pyteems._simulated_board import Post as Post
    from pyteems._simulation import Message as Message
    from pyteems._simulation import Simulation as Simulation
    from pyteems._simulation import Token as Token
    from pyteems._study.api import load as load
    from pyteems._study.api import run as run
    from pyteems._study.api import sweep as sweep
    from pyteems._study.comparison import compare as compare
    from pyteems._study.plotting import plot as plot
    from pyteems._study.typesetting import table as table
    from pyteems._traces.api import exposure as exposure
    from pyteems._traces.api import replay as replay

__version__ = "0.1.0"

if os.name != "posix":
    raise ImportError("pyteems needs a POSIX system's locks and signals; on Windows, use WSL")

# Imported on first use, so that a server process loads no analysis library.
_HOMES = {
    "TeemsError": "_errors",
    "Params": "_formats.params",
    "Tally": "_formats.params",
    "TallyRow": "_formats.tally",
    "Topic": "_formats.topic",
    "Audience": "_formats.policy",
    "Event": "_client.records",
    "Question": "_client.records",
    "Client": "_client.client",
    "Contact": "_client.records",
    "Group": "_client.records",
    "Letter": "_client.records",
    "Notice": "_client.records",
    "Transfer": "_client.records",
    "Frame": "_memory_fleet",
    "Post": "_simulated_board",
    "Message": "_simulation",
    "Simulation": "_simulation",
    "Token": "_simulation",
    "run": "_study.api",
    "sweep": "_study.api",
    "load": "_study.api",
    "replay": "_traces.api",
    "exposure": "_traces.api",
    "plan": "_planner.api",
    "plot": "_study.plotting",
    "table": "_study.typesetting",
    "compare": "_study.comparison",
}
_WITHOUT_CORE = ("_client", "_errors", "_formats")
__all__ = [name for name, home in _HOMES.items() if HAS_CORE or home.startswith(_WITHOUT_CORE)]


def __getattr__(name: str) -> object:
    if name == "oblivious":
        return import_module("pyteems.oblivious")
    if name not in _HOMES:
        raise AttributeError(f"module 'pyteems' has no attribute {name!r}")
    if name not in __all__:
        raise ImportError(needs_core(f"pyteems.{name}"))
    return getattr(import_module(f"pyteems.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "oblivious"] if HAS_CORE else __all__
