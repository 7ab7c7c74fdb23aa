from contextlib import closing

import pytest

from advisor.cli.options import DATABASE
from advisor.store.database import Store


@pytest.fixture
def store(folder):
    with closing(Store.open(folder / DATABASE, create=True)) as store:
        yield store
