import pytest

from pyteems import TeemsError
from pyteems._formats.histogram import format_histogram, parse_histogram


def test_a_histogram_keeps_its_filled_buckets_in_order():
    assert format_histogram({0.5: 3, 1: 0, 2.5e-05: 10}) == "2.5e-05:10 0.5:3"
    assert parse_histogram("2.5e-05:10 0.5:3 0.5:1") == {2.5e-05: 10, 0.5: 4}


@pytest.mark.parametrize("bucket", ["0.5", "0,5:3", "nan:1", "-1:1", "1:-1", "1:2.5"])
def test_a_damaged_bucket_is_named(bucket):
    with pytest.raises(TeemsError, match=f"{bucket}' in place of EDGE:COUNT"):
        parse_histogram(f"0.25:1 {bucket}")
