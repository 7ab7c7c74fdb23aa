import gzip
import json

import pytest

from tests.support.commands import cli

T = 1740992400  # 2025-03-03 09:00 UTC
HEAD = "timestamp,principal,ingress\n"
PLAIN = f"{HEAD}2025-03-03T09:00:00Z,007,1000\n2025-03-03T09:05:00Z,007,2000\n"
IN, UTC, BYTES = ["--direction", "ingress"], ["--timezone", "UTC"], ["--unit", "B/s"]


def usage(folder, content, *options):
    (folder / "h").write_bytes(content if isinstance(content, bytes) else content.encode())
    return cli("usage", "--history", "h", "--format", "csv", *options)


def prometheus(name, *series):
    labelled = [({"__name__": name, "user": "007", "instance": f"b{n}"}, s) for n, s in enumerate(series)]
    result = [{"metric": m, "values": [[T + 300 * i + 0.4, str(v)] for i, v in enumerate(s)]} for m, s in labelled]
    return json.dumps({"data": {"result": result}})


FORMS = {
    "plain": (PLAIN, []),
    "gzip": (gzip.compress(PLAIN.encode(), mtime=0), []),
    "utf-16": (PLAIN.replace(",", "\t").encode("utf-16"), []),
    "untidy": ("\ufeffUsage\r\n\r\n" + PLAIN.replace("\n", "\r\n  \r\n") + ",,\r\n", []),
    "repeats": (PLAIN + PLAIN.removeprefix(HEAD), []),
    "bits": ('"Time","007"\n2025-03-03 09:00:00,8 kb/s\n2025-03-03 09:05:00,16.0 kb/s', IN + UTC),
    "german": ("sep=;\nTime;007\n03.03.2025 09:00;1.000,0\n03.03.2025 09:05;2.000,0", IN + UTC + BYTES),
    "brokers": (prometheus("kafka_server_produce_byte_rate", [400, 500], [600, 1500]), []),
    "counter": (prometheus("bytes_in_total", [10**13, 10**13 + 300_000, 10**13 + 900_000]), []),
    "confluent": (
        "".join(
            json.dumps({"timestamp": T + 300 * i, "value": 3e5 * (i + 1), "metric.principal_id": "007"}) for i in (0, 1)
        ),
        IN,
    ),
    "datadog": (f"query,group,time,value\nbytes_in,user:007,{T},1000\nbytes_in,user:007,{T + 300},2000\n", BYTES),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_history(folder, form):
    content, options = FORMS[form]
    result = usage(folder, content, *options)
    assert result.out == PLAIN, result.err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN.replace("Z", ""), "--timezone"),
        (PLAIN.replace("ingress", "value"), "--direction"),
        (f"Time,a,b\n{T},1,2\n", "--unit"),
        (f"{HEAD}01/02/2025 09:00,a,1\n", "--date-order"),
        (PLAIN.replace("2000", "-1"), "line 3"),
        (PLAIN.replace("2000", "lots"), "line 3"),
        (f"{PLAIN}2055-03-03T09:00:00Z,007,1\n", "line 4"),
        (f"{PLAIN}2025-03-03T09:00:00Z,007,5\n", "two values"),
    ],
)
def test_what_is_open_or_wrong_is_named_and_stores_nothing(folder, content, message):
    (folder / "h").write_text(content)
    result = cli("import", "h")
    assert result.status == 2
    assert message in result.err
    assert not (folder / "quota-advisor.db").exists()


def test_the_repeated_hour_is_two_hours(folder):
    rows = "".join(f"2025-10-26 {hour}:00,a,{n}\n" for n, hour in enumerate(("01", "02", "02", "03")))
    out = usage(folder, HEAD + rows, "--timezone", "Europe/Berlin").out
    assert out.splitlines()[2:4] == ["2025-10-26T00:00:00Z,a,1", "2025-10-26T01:00:00Z,a,2"]


def test_a_formula_stays_text_and_reads_back(folder):
    printed = usage(folder, PLAIN.replace("007", "=1+1")).out
    assert ",'=1+1," in printed
    assert usage(folder, printed, "=1+1").out == printed


def test_importing_twice_changes_nothing(folder):
    (folder / "h").write_text(PLAIN)
    for _ in range(2):
        assert cli("import", "h").status == 0
        assert cli("usage", "--format", "csv").out == PLAIN
    assert cli("usage", "007", "--format", "json").json["usage"][0]["mean"] == 1500
