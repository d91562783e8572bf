from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The directory of real data, which is not part of the repository."""
    if not DATA_DIRECTORY.is_dir():
        pytest.skip("the real data are absent")
    return DATA_DIRECTORY
