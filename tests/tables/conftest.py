import pytest

from xiphias import read_table


@pytest.fixture
def read_content(tmp_path):
    """A function that writes text or bytes to log.csv and returns `read_table` of it."""

    def write_and_read(content, **options):
        (tmp_path / "log.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "log.csv", **options)

    return write_and_read
