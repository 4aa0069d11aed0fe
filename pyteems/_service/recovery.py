"""Finds the sealed state that a server resumes from, around any that is damaged."""

from collections.abc import Callable

from pyteems import _core
from pyteems._errors import InputError, TeemsError
from pyteems._host.disk_errors import RESTORE
from pyteems._service.storage import States

_BAD_STATE = "the sealed state is damaged"  # The enclave's words. Other failures may pass.


class Recovery:
    """A server's half. It changes nothing that is stored."""

    def __init__(self, states: States, opener: Callable[[bytes], _core.Enclave]) -> None:
        self.damage: list[str] = []
        self._states, self._opener = states, opener
        self._opened: dict[int, tuple[_core.Enclave, bytes]] = {}  # At most one, by epoch.
        self._cause = "it is missing"

    def newest(self) -> tuple[int, int]:
        """The last epoch that is stored, and the last whose state opens."""
        stored = self._states.last_epoch()
        for epoch in (stored, stored - 1):
            if self._try(epoch):
                return stored, epoch
        raise self._unusable(stored)

    def open(self, epoch: int) -> tuple[_core.Enclave, bytes]:
        """The enclave after this epoch, and its state. After epoch 0 it is a new one."""
        if not epoch:
            return self._opener(b""), b""
        if epoch not in self._opened and not self._try(epoch):
            raise self._unusable(epoch)
        return self._opened[epoch]

    def _try(self, epoch: int) -> bool:
        while self._opened:
            self._opened.popitem()[1][0].close()
        copies = self._states.sealed_states(epoch)
        for state in copies:
            try:
                self._opened[epoch] = self._opener(state), state
            except _core.EnclaveError as error:
                if not (cause := str(error)).startswith(_BAD_STATE):
                    raise
                self._cause = cause
                continue
            if len(copies) > 1:
                self.damage.append(
                    f"one copy of the state of epoch {epoch} was damaged, and the other is used"
                )
            return True
        return False

    def _unusable(self, epoch: int) -> TeemsError:
        return TeemsError(
            f"{self._states.path} has no usable state of epoch {epoch}: {self._cause}; {RESTORE}"
        )


def common_epoch(stored: list[int], usable: list[int]) -> int:
    """The controller's half. A server is one ahead if it stopped before it heard from all."""
    oldest, newest = min(usable), max(stored)
    if newest - oldest > 1:
        raise InputError(
            f"the database of server {usable.index(oldest)} ends at epoch {oldest} and that of"
            f" server {stored.index(newest)} at {newest}; all databases must be from one stop of"
            " the fleet"
        )
    return oldest
