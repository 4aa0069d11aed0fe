"""`replay` and `exposure`, for notebooks. docs/traces.md lists the columns and units."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from pyteems._traces.exposure import measure
from pyteems._traces.presence import HABITS, Habits
from pyteems._traces.replay import play
from pyteems._traces.spec import ReplaySpec
from pyteems._traces.trace import TraceSource, load_trace


def replay(trace: TraceSource, *, records: bool = False, **settings: Any) -> pd.DataFrame:
    """Plays a trace through real enclaves in simulated time, with the settings of `teems replay`.

    `trace` is a file, a DataFrame, or rows of sender, receiver and time. Returns the summary in one
    row or, with `records`, a row for each message.
    """
    messages = load_trace(trace)
    outcome = play(messages, ReplaySpec.of(messages, **settings))
    summary = replays_table([outcome.summary()])
    return _noted(outcome.records(), *summary.attrs["notes"]) if records else summary


def replays_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    backends = " and ".join(sorted({row["backend"] for row in rows}))
    note = f"Replayed through real enclaves in simulated time, with the {backends} backend."
    return _noted(rows, note)


def exposure(
    trace: TraceSource,
    *,
    presence: str | Iterable[str] = tuple(HABITS),
    epoch_ms: int = Habits.epoch_ms,
    window_epochs: int = Habits.window_epochs,
    session_epochs: int = Habits.session_epochs,
    schedule_epochs: int = Habits.schedule_epochs,
    seed: int = Habits.seed,
) -> pd.DataFrame:
    """How often presence alone names a true contact, with the settings of `teems exposure`.

    Returns a row for each habit of connecting, attack and number of days.
    """
    habits = Habits(epoch_ms, window_epochs, session_epochs, schedule_epochs, seed)
    chosen = [presence] if isinstance(presence, str) else list(presence)
    return _noted(
        measure(load_trace(trace), habits, chosen),
        f"The observer sees who is online in rounds of {habits.window_epochs} epochs of "
        f"{habits.epoch_ms / 1000:g} s. A session lasts {habits.session_epochs} epochs, and a "
        f"schedule has one in {habits.schedule_epochs}.",
    )


def _noted(data: Any, note: str) -> pd.DataFrame:
    """The note goes into the caption of a figure or a table."""
    table = pd.DataFrame(data)
    table.attrs["notes"] = [note]
    return table
