import pytest
from samples_support import copy_samples


@pytest.fixture
def copy(tmp_path):
    return copy_samples(tmp_path / "samples")
