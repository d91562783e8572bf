import pytest

from benchmarks.proben1 import PUBLISHED, held_out_errors


@pytest.mark.parametrize("name", PUBLISHED)
def test_rprop_matches_published_test_error(data, name):
    _, mean, std = PUBLISHED[name]
    assert abs(held_out_errors(data / "proben1", name, 5).mean() - mean) < 2.5 * std
