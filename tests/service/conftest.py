import pytest
from service_support import Service


@pytest.fixture
def service(tmp_path):
    service = Service(tmp_path / "fleet", tmp_path / "serve.log")
    yield service
    if service.process:
        service.process.kill()
        service.process.wait()
