import numpy as np
import pytest

from pyteems import _core


@pytest.fixture(params=_core.available_simd())
def simd(request, monkeypatch):
    monkeypatch.setenv("TEEMS_SIMD", request.param)


@pytest.fixture(params=[1, 3])
def threads(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(1)
