import subprocess

import pytest
from service_support import Service


@pytest.fixture
def service_named(tmp_path):
    services = []

    def add(name):
        services.append(Service(tmp_path / name, tmp_path / f"{name}.log"))
        return services[-1]

    yield add
    for service in services:
        if service.process:
            service.process.kill()
            service.process.wait()


@pytest.fixture
def service(service_named):
    return service_named("fleet")


@pytest.fixture
def small_disk(tmp_path):
    path = tmp_path / "fleet"
    path.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)
