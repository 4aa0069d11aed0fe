import pytest

from pyteems import TeemsError
from pyteems._backend import check_backend


@pytest.fixture(params=["native", "sgx-sim"])
def backend(request):
    try:
        check_backend(request.param)
    except TeemsError as error:
        pytest.skip(str(error))
    return request.param
