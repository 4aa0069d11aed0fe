"""The `teems` command in processes of its own, as users run it."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

import pyteems
from pyteems._service.folder import Folder

TEEMS = [sys.executable, "-m", "pyteems"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(pyteems.__file__).parents[1])}


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} seconds for {what}")
        time.sleep(0.05)
    return result


def start(*arguments, **options):
    return subprocess.Popen([*TEEMS, *map(str, arguments)], env=ENVIRONMENT, **options)


def start_sync(home):
    return start("user", "sync", "--home", home, stderr=subprocess.DEVNULL)


def stop(process):
    process.terminate()
    try:
        return process.wait(60)
    finally:
        process.kill()


@contextlib.contextmanager
def syncing(*homes):
    with contextlib.ExitStack() as stack:
        for home in homes:
            stack.callback(stop, start_sync(home))
        yield


class Served:
    """A fleet under `teems serve`."""

    def __init__(self, folder, *flags, **options):
        self.folder = folder
        self.manifest = folder / "manifest.toml"
        self.log = folder.with_suffix(".log")
        self._flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        self._flags += flags

    def start(self):
        with self.log.open("a") as log:
            self.process = start(
                "serve", "--dir", self.folder, *self._flags, stdout=log, stderr=log
            )
        wait_for(lambda: self.manifest.exists() or self.process.poll() is not None, "the manifest")
        assert self.process.poll() is None, self.log.read_text()

    def stop(self):
        stop(self.process)

    def servers(self):
        """The server processes, or none while the fleet restarts."""
        status = Folder(self.folder).status()
        pids = {server["pid"] for server in status["servers"] if status["state"] == "running"}
        children = psutil.Process(self.process.pid).children(recursive=True)
        return [child for child in children if child.pid in pids]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
