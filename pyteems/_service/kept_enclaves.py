"""The signed enclaves that a fleet's folder keeps, since its state opens under no others."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from pyteems._backend import size_class
from pyteems._errors import InputError, TeemsError
from pyteems._files import read_bounded, write_durably
from pyteems._formats.manifest import Manifest
from pyteems._service.folder import Folder
from pyteems._service.settings import Settings
from pyteems._sgx.evidence import claimed_measurement
from pyteems._sgx.image import MOST_BYTES, images_at, parse_image, read_image, signed_image
from pyteems._sgx.ladder import built_classes

_VERSION = 1
_RECORD = "enclave.json"


class KeptEnclaves:
    """Finds each server's image, by the measurement that the record or else the manifest names.

    `given` are the paths of --enclave. A folder has one image, unless its hosts' builds differed.
    """

    def __init__(
        self, folder: Folder, settings: Settings, given: Sequence[Path], say: Callable[[str], None]
    ) -> None:
        self._folder, self._backend, self._say = folder, settings.backend, say
        self._servers = settings.params.servers
        self.images = [b""] * self._servers
        self._kept = False
        self._guessed = False  # Then only opening the state shows whether the image is right.
        if settings.backend == "native":
            if given:
                raise InputError("--enclave needs an SGX backend, and this fleet's is native")
            return
        fitting = partial(size_class, settings.params, settings.backend)
        offered = {path: _by_measurement(images_at(path, self._backend, fitting)) for path in given}
        known = {name: image for images in offered.values() for name, image in images.items()}
        if not settings.locations:
            image = next(iter(known.values()), b"") or signed_image(self._backend, fitting())
            self.images = [image] * self._servers
            return
        wanted, digests = self._read_record()
        known |= _by_measurement(list(self._intact_files(digests)))
        if wanted := wanted or self._in_manifest():
            for path, images in offered.items():
                if images.keys().isdisjoint(wanted):
                    raise InputError(
                        f"{path} is not this fleet's enclave. {self._advice(wanted[0])}"
                    )
            self.images = [known.get(name) or self._from_this_build(name) for name in wanted]
        elif known:
            self.images, self._guessed = [next(iter(known.values()))] * self._servers, True
        else:
            raise InputError(f"{folder.path} keeps no enclave. {self._advice(None)}")

    def keep(self) -> None:
        """Writes what the folder lacks. For when the servers have opened with these images."""
        if self._backend == "native" or self._kept:
            return
        images = _by_measurement(self.images)
        names = {image: name for name, image in images.items()}
        record = {
            "version": _VERSION,
            "measurements": [names[image] for image in self.images],
            "sha256": {_file_name(name): _digest(image) for name, image in images.items()},
        }
        files = {_file_name(name): image for name, image in images.items()}
        for name, data in (files | {_RECORD: f"{json.dumps(record, indent=2)}\n".encode()}).items():
            path = self._folder.path / name
            try:
                if not path.is_file() or path.read_bytes() != data:
                    write_durably(path, data, 0o644)
            except OSError as error:
                raise TeemsError(f"cannot write {path}: {error.strerror}") from None
        self._kept = True
        own = {read_image(self._backend, it).measurement for it in built_classes(self._backend)}
        for name in images.keys() - own:
            self._say(f"This fleet runs the enclave that made it, not this build's: {name}.")

    def explained(self, error: TeemsError) -> TeemsError:
        """A failure to start, with its likeliest cause if the image was a guess."""
        if self._kept or not self._guessed:
            return error
        return InputError(
            f"{error}. With no manifest to go by, the enclave may be the wrong one: give --enclave"
            " the .signature file of another size class, or of another build"
        )

    def _read_record(self) -> tuple[list[str], dict[str, object]]:
        path = self._folder.path / _RECORD
        if not path.exists():
            return [], {}
        record = None
        with suppress(ValueError, RecursionError):
            record = json.loads(read_bounded(path, 1 << 20))
        match record:
            case {"version": int(version)} if version != _VERSION:
                raise InputError(f"{path} has version {version}, and this pyteems reads {_VERSION}")
            case {"measurements": list(names), "sha256": dict(digests)} if (
                len(names) == self._servers
            ):
                return [str(name) for name in names], digests
        self._say(f"{path} is damaged, and will be written again.")
        return [], {}

    def _in_manifest(self) -> list[str]:
        with suppress(InputError):
            servers = Manifest.load(self._folder.manifest_path).servers
            if len(servers) == self._servers:
                return [claimed_measurement(server.evidence) for server in servers]
        return []

    def _intact_files(self, digests: dict[str, object]) -> Iterator[bytes]:
        for path in sorted(self._folder.path.glob(_file_name("*"))):
            image = read_bounded(path, MOST_BYTES)
            if parse_image(image) and digests.get(path.name) in (None, _digest(image)):
                yield image
            else:
                self._say(f"{path} is damaged.")

    def _from_this_build(self, measurement: str) -> bytes:
        for size in built_classes(self._backend):
            if read_image(self._backend, size).measurement == measurement:
                return signed_image(self._backend, size)
        raise InputError(
            f"neither {self._folder.path} nor this build has the enclave that made the fleet."
            f" {self._advice(measurement)}"
        )

    def _advice(self, measurement: str | None) -> str:
        needed = f"the measurement {measurement}" if measurement else "the enclave that sealed it"
        return (
            f"Its state is unharmed, but opens only under {needed}. Give --enclave a backup of that"
            f" file, or pyteems/_sgx/built/{self._backend}-image.so of the fleet's own build"
        )


def _by_measurement(images: Sequence[bytes]) -> dict[str, bytes]:
    parsed = ((parse_image(image), image) for image in dict.fromkeys(images))
    return {found.measurement: image for found, image in parsed if found}


def _file_name(measurement: str) -> str:
    return f"enclave-{measurement[:16]}.so"


def _digest(image: bytes) -> str:
    return hashlib.sha256(image).hexdigest()
