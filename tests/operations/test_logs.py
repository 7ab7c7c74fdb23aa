import json
import logging
import re

import pytest

from advisor.daemon.logs import start_logging
from advisor.daemon.troubles import Troubles, log

NAME = "etl\n2027-01-01T00:00:00Z info \x1b[2J"


@pytest.fixture(autouse=True)
def logging_as_it_was(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    yield
    log.setLevel(logging.NOTSET)


def test_a_name_cannot_start_a_line_of_text(capsys):
    start_logging()
    log.info("Set %s.", NAME)
    time, _, rest = capsys.readouterr().err.partition(" ")
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", time)
    assert rest == "info Set etl\\n2027-01-01T00:00:00Z info \\x1b[2J.\n"


def test_json_is_one_object_a_line_even_with_a_traceback(capsys):
    start_logging(as_json=True)
    log.warning("%s", NAME)
    with Troubles().caught("history"):
        raise KeyError("missing")
    first, second = map(json.loads, capsys.readouterr().err.splitlines())
    assert (first["level"], first["message"]) == ("warning", NAME)
    assert second["traceback"].endswith("KeyError: 'missing'")


def test_libraries_are_not_heard(capsys):
    start_logging()
    logging.getLogger("kafka.conn").error("Failed with the settings %s", {"sasl_plain_password": "hunter2"})
    assert capsys.readouterr().err == ""
