"""Shows progress and the time left: in a terminal, a log or a notebook."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from pyteems._fleet.runner import Launch, Outcome
from pyteems._formats.text import printable
from pyteems._study.points import label_of

Show = Callable[[str], None]


class Progress:
    def __init__(self, pending: Sequence[Launch], status: Show, log: Show) -> None:
        self._status, self._log = status, log
        self._total, self._ended = len(pending), 0
        self._work_left, self._work_done = sum(map(_work, pending)), 0.0
        self._began = time.monotonic()

    def resumed(self, done: int) -> None:
        self._log(f"Resuming: {done} of {done + self._total} launches are done already.")

    def report(self, launch: Launch, what: str, done: int, total: int) -> None:
        place = f"[{self._ended + 1}/{self._total}] {label_of(launch.spec)}"
        self._status(f"{place}: {what}{f' {done}/{total}' if total > 1 else ''}{self._time_left()}")

    def ended(self, outcome: Outcome) -> None:
        launch, result = outcome.launch, outcome.result
        self._ended += 1
        self._work_left -= _work(launch)
        if isinstance(result, str):
            ending = f"failed: {printable(result)}"
        else:
            self._work_done += _work(launch)
            ending = f"epoch {result.summary()['epoch_mean']:.3f} s ({result.backend})"
        place = f"[{self._ended}/{self._total}] {label_of(launch.spec)}"
        self._log(f"{place}: {ending}{self._time_left()}")

    def _time_left(self) -> str:
        if not self._work_done or self._ended == self._total:
            return ""
        seconds = (time.monotonic() - self._began) * self._work_left / self._work_done
        return f"; about {f'{seconds:.0f} s' if seconds < 100 else f'{seconds / 60:.0f} min'} left"


def _work(launch: Launch) -> float:
    """A rough cost, of which only the ratios matter: starting processes, then moving rows."""
    params = launch.spec.effective
    slots = params.token_out + params.id_out
    mebibytes = params.clients * slots * params.msg_size * (launch.spec.epochs + 2) / 2**20
    return 5 + params.servers + mebibytes / (3 if params.engine == "waksman" else 8)


@contextmanager
def showing_progress(pending: Sequence[Launch]) -> Iterator[Progress]:
    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    if not console.is_jupyter:
        # Rarely redrawn, because the servers may be measured on these very cores.
        with console.status("", refresh_per_second=1) as status:
            yield Progress(pending, lambda line: status.update(Text(line)), console.print)
        return
    # Rich redraws in a notebook only with ipywidgets, which a plain display does not need.
    from IPython.display import DisplayHandle

    handle = DisplayHandle()  # type: ignore[no-untyped-call]

    def show(line: str) -> None:
        handle.update({"text/plain": line}, raw=True)  # type: ignore[no-untyped-call]

    handle.display({"text/plain": ""}, raw=True)  # type: ignore[no-untyped-call]
    yield Progress(pending, show, show)
