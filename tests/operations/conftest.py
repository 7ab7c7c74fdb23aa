import lzma

import pytest

from advisor.store.version import FORMAT_VERSION
from tests.operations.make_database import sample


@pytest.fixture
def saved(folder):
    """A backup with a little of everything in it."""
    path = folder / "saved.db"
    path.write_bytes(lzma.decompress(sample(FORMAT_VERSION).read_bytes()))
    return path
