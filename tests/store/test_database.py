import sqlite3

import pytest

from advisor.domain.errors import AdvisorError, DamagedDatabase, InputError
from advisor.store.database import Store
from advisor.store.facts import CLUSTER_NAME
from advisor.store.version import FORMAT_VERSION


def test_the_format_version_counts_the_migrations(tmp_path):
    store = Store.open(tmp_path / "state.db", create=True)
    assert store.connection.execute("SELECT count(*) FROM _sqlite_migrations").fetchone() == (FORMAT_VERSION,)


def test_a_newer_database_is_refused_untouched(tmp_path):
    path = tmp_path / "state.db"
    store = Store.open(path, create=True)
    store.connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    store.close()
    before = path.read_bytes()

    with pytest.raises(AdvisorError, match="Upgrade quota-advisor"):
        Store.open(path, create=True)
    assert path.read_bytes() == before


def test_another_program_s_database_is_refused_untouched(tmp_path):
    path = tmp_path / "other.db"
    sqlite3.connect(path).executescript("CREATE TABLE recipes (name)").connection.close()
    before = path.read_bytes()

    with pytest.raises(InputError, match="some other program"):
        Store.open(path, create=True)
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "policy.yaml").write_text("cluster: {name: a}\n" * 100)
    with pytest.raises(DamagedDatabase, match=r"policy\.yaml: file is not a database"):
        Store.open(tmp_path / "policy.yaml")


def test_a_database_serves_one_cluster(tmp_path):
    store = Store.open(tmp_path / "state.db", create=True)
    store.belong_to("staging")
    with pytest.raises(InputError, match="holds the cluster staging"):
        store.belong_to("production")


def test_a_failed_transaction_stores_nothing(tmp_path):
    store = Store.open(tmp_path / "state.db", create=True)

    def fail():
        with store.transaction():
            store.facts.set(CLUSTER_NAME, "staging")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert store.facts.get(CLUSTER_NAME) is None
