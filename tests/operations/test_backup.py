import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

from advisor.changes import decisions, drafting
from advisor.changes.lock import daemon_lock
from advisor.domain.clock import HOUR, MINUTE
from advisor.domain.journal import Entry, Happening
from advisor.domain.quota import NO_QUOTA
from advisor.store.database import Store
from advisor.store.facts import PAUSE, Fact
from tests.support.bench import Bench, megabytes
from tests.support.commands import cli
from tests.support.programs import wait_until
from tests.support.rig import START, Rig, policy, services

DATABASE = Path("quota-advisor.db")
LAST = Fact("last entry", int)


def run_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.suffix != ".lock"}


def add_entry(store, text="An entry."):
    with store.transaction():
        store.journal.add(Entry(START, Happening.POLICY, text))
        store.facts.set(LAST, store.journal.last_id())


@pytest.fixture
def live(saved):
    shutil.copy(saved, DATABASE)
    run_sql(DATABASE, "PRAGMA journal_mode = WAL")


def test_a_backup_beside_a_writer_is_one_moment_in_one_file(live):
    done = threading.Event()

    def write():
        with closing(Store.open(DATABASE)) as store:
            while not done.wait(0.001):
                add_entry(store)

    (writer := threading.Thread(target=write)).start()
    try:
        with closing(Store.open(DATABASE)) as store, daemon_lock(DATABASE):
            before = wait_until(lambda: store.facts.get(LAST))
            assert cli("backup", "copy.db").status == 0
    finally:
        done.set()
        writer.join()
    assert sorted(files()) == ["copy.db", "quota-advisor.db", "saved.db"]
    with closing(Store.open(Path("copy.db"))) as copy:
        assert copy.facts.get(LAST) == copy.journal.last_id() >= before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["saved.db"], "give --force"),
        (["quota-advisor.db", "--force"], "the database itself"),
        (["quota-advisor.db-wal", "--force"], "the database itself"),
        ([".", "--force"], "is a folder"),
        (["missing/copy.db"], "Cannot write missing/copy.db"),
        (["copy.db", "--database", "missing.db"], "no database at missing.db"),
    ],
)
def test_a_refused_backup_changes_nothing(live, arguments, message):
    before, result = files(), cli("backup", *arguments)
    assert result.status
    assert message in result.err
    assert files() == before


def test_a_backup_is_replaced_only_by_a_sound_one(live):
    with closing(Store.open(DATABASE)) as store:
        add_entry(store, "The newest.")
    assert cli("backup", "saved.db", "--force").status == 0
    assert "The newest." in cli("audit", "--database", "saved.db").out
    scribble(DATABASE)
    before = files()
    assert "is damaged" in cli("backup", "saved.db", "--force").err
    assert files() == before


def scribble(path):
    ((page, size),) = run_sql(
        path, "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'tiles'"
    )
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (scribble, "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:100_000]), "is damaged"),
        (lambda path: path.write_text("timestamp,principal\n" * 100), "is no database"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: run_sql(path, "PRAGMA user_version = 99"), "saved.db has format 99"),
        (lambda path: run_sql(path, "PRAGMA application_id = 7"), "some other program's"),
        (Path.unlink, "There is no database"),
    ],
)
def test_a_bad_backup_is_refused_before_anything_moves(live, saved, spoil, message):
    spoil(saved)
    before, result = files(), cli("restore", saved)
    assert result.status
    assert message in result.err
    assert files() == before


def test_restore_is_refused_while_the_database_is_in_use(live):
    with daemon_lock(DATABASE):
        assert "A daemon is running" in cli("restore", "saved.db").err
    with closing(Store.open(DATABASE)):
        assert "Another program has" in cli("restore", "saved.db").err
    assert sorted(files()) == ["quota-advisor.db", "saved.db"]


def test_what_a_killed_daemon_left_in_the_log_stays_with_the_replaced_database(live):
    with closing(Store.open(DATABASE)) as store:
        add_entry(store, "After the backup.")
        as_killed = {name: content for name, content in files().items() if name.startswith(DATABASE.name)}
    assert as_killed["quota-advisor.db-wal"]
    for name, content in as_killed.items():
        Path(name).write_bytes(content)
    result = cli("restore", "saved.db")
    (kept,) = Path().glob("*-replaced-*[0-9]")
    assert kept.name in result.out
    assert run_sql(DATABASE, "SELECT * FROM pragma_journal_mode, pragma_integrity_check") == [("wal", "ok")]
    assert "After the backup." in cli("audit", "--database", kept).out
    assert "After the backup." in cli("audit").out


def test_a_ruined_database_can_be_replaced(saved):
    DATABASE.write_text("ruined" * 1000)
    assert cli("restore", saved).status == 0
    assert [path.read_text() for path in Path().glob("*-replaced-*")] == ["ruined" * 1000]
    assert cli("status", "--format", "json").json["paused"]["why"] == "Restored from saved.db."


@pytest.fixture
def overtaken(folder):
    """After its backup, an override was rolled back, another was raised, and a tenant was cut for half an hour."""

    def override(tenant, tier, lasts=9 * HOUR):
        target = drafting.tier_target(rig.policy, tenant, tier)
        return drafting.override(rig.store, rig.policy, target, "tester", rig.now, lasts, "")

    rig = Rig(folder, policy("approve"), services, before=6 * HOUR, after=3 * HOUR)
    rig.run()
    override("checkout", "silver")
    rig.settle()
    mistake = override("emails", "gold")
    assert cli("backup", "copy.db").status == 0
    rig.settle()
    decisions.roll_back(rig.store, mistake.id, "tester", rig.now)
    override("checkout", "gold")
    override("search", "bronze", 30 * MINUTE)
    rig.run(10 * MINUTE)
    rig.store.close()
    return rig


def restore(rig):
    quotas = rig.simulated.quotas()
    assert quotas.keys() == {"checkout", "search"}
    assert cli("restore", "copy.db").status == 0
    rig.restart()
    rig.run(10 * MINUTE)
    assert rig.simulated.quotas() == quotas
    assert rig.store.facts.get(PAUSE)
    assert rig.store.history.extent()[1] >= rig.now - 10 * MINUTE


def test_after_a_restore_changes_since_the_backup_stay_and_end_on_time(overtaken):
    restore(rig := overtaken)
    assert rig.journal(Happening.DRIFT) == []
    rig.run(15 * MINUTE)
    assert rig.raw("search") == NO_QUOTA


def test_with_the_database_lost_what_was_set_since_the_backup_can_still_be_rolled_back(overtaken):
    rig = overtaken
    rig.path.write_bytes(b"Nothing is left of it.")
    restore(rig)
    for tenant in ("search", "checkout"):
        found = rig.proposals(tenant)[-1]
        assert f"`rollback {found.id}` puts it back" in rig.journal(Happening.DRIFT, tenant=tenant)[0].text
        decisions.roll_back(rig.store, found.id, "tester", rig.now)
    rig.settle()
    assert rig.simulated.quotas() == {}


def test_a_restore_remembers_whose_quota_someone_else_has_set(folder):
    bench = Bench(folder)
    bench.grant("emails", "gold")
    assert cli("backup", "copy.db").status == 0
    bench.simulated.write({"search": megabytes(77, 77)})
    bench.run(2 * MINUTE)
    bench.store.close()
    assert cli("restore", "copy.db").status == 0
    bench.restart()
    bench.decide(decisions.resume)
    bench.wish("search", "silver")
    bench.run(5 * MINUTE)
    assert "Someone else set this quota" in bench.pending("search").note
