import subprocess

import pytest
from service_support import Service


@pytest.fixture
def service(tmp_path):
    service = Service(tmp_path / "fleet", tmp_path / "serve.log")
    yield service
    if service.process:
        service.process.kill()
        service.process.wait()


@pytest.fixture
def small_disk(tmp_path):
    path = tmp_path / "fleet"
    path.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)
