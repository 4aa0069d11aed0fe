import pytest

from pyteems import TeemsError
from pyteems._backend import check_backend
from pyteems._sgx import image, ladder, runtime


@pytest.fixture
def built(tmp_path, monkeypatch):
    """An empty folder in place of this build's enclaves."""
    folder = tmp_path / "built"
    folder.mkdir()
    for module in (image, ladder, runtime):
        monkeypatch.setattr(module, "BUILT", folder)
    ladder.built_classes.cache_clear()
    yield folder
    ladder.built_classes.cache_clear()


@pytest.fixture
def needs_the_sdk():
    try:
        check_backend("sgx-sim")
    except TeemsError as error:
        pytest.skip(str(error))
