"""What is open or wrong gets one message, and nothing is stored."""

import gzip
import json

import pytest

from tests.support.commands import cli
from tests.support.history_files import BYTES, HEAD, IN, PLAIN, T, iso, parquet, plain, prometheus, save, usage

REFUSED = {
    "give one with --timezone": PLAIN.replace("Z", ""),
    "give --direction": PLAIN.replace("ingress", "value"),
    "and --unit": f"Time,a,b\n{T},1,2\n",
    "--date-order": f"{HEAD}01/02/2025 09:00,a,1\n",
    "line 3: '007' has -1": PLAIN.replace("2000", "-1"),
    "line 3: 'lots'": PLAIN.replace("2000", "lots"),
    "line 4: 2055": f"{PLAIN}2055-03-03T09:00:00Z,007,1\n",
    "1000 (h0, line 2) and 5 (h0, line 4)": f"{PLAIN}2025-03-03T09:00:00Z,007,5\n",
    "line 4: the header has 3 columns": f"{PLAIN}{iso(600)},007\n",
    "'629.000' under 'a' could have a decimal mark": f"Time\ta\n{T}\t629.000\n{T + 300}\t12\n",
    "'1,234' under 'ingress' could have": plain(['"1,234"']),
    "another decimal mark": plain(['"1,5"', "1.5"]),
    "write MB/s or Mbit/s": plain(["5 mb/s"]),
    "a unit of one kind": plain(["5 MB/s", "5"]),
    "rounded by a spreadsheet": "Time,a\n1.74099E+12,1\n",
    "need a column named ingress": f"time,user,bytes\n{T},a,1\n",
    "values but no tenant": plain([1], tenant=""),
    "no values of ingress": plain(["", ""]),
    "no rows": HEAD,
    "is empty": "",
    "not text in UTF-8": plain([1], tenant="Zoë").encode("cp1252"),
    "workbook": b"PK\x03\x04",
    "damaged or cut short": gzip.compress(PLAIN.encode(), mtime=0)[:-12],
    "is damaged": parquet(time=[T], a=[1])[:-9],
    "its own row": parquet(time=[T], a=[[1, 2]]),
    "not JSON": prometheus(({}, [1]))[:-3],
    "not a reply": '{"panels": []}',
    "holds no data": '{"data": []}',
    "instant query": json.dumps([{"metric": {}, "value": [T, "1"]}]),
    "an error: 'timeout'": '{"status": "error", "error": "timeout"}',
    "longer than 1,000 characters": plain([1], tenant="x" * 1001),
    "more than 20,000 tenants": HEAD + "".join(f"{T},t{number},1\n" for number in range(20_001)),
    "limit of 400,000,000 values": plain(range(40), step=1) + "".join(f"{iso(10**7)},{n},1\n" for n in range(50)),
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_cause_is_named_and_nothing_is_stored(folder, message):
    result = cli("import", *save(REFUSED[message]))
    assert result.status == 2
    assert message in result.err
    assert not (folder / "quota-advisor.db").exists()


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("opening.MAX_FILE_BYTES", plain(range(99)), "may hold at most"),
        ("delimited.MAX_FILE_BYTES", gzip.compress(plain(range(99)).encode(), mtime=0), "unpacks to more than"),
        ("replies.MAX_REPLY_BYTES", prometheus(({}, range(99))), "JSON file may hold at most"),
        ("table.MAX_HISTORY_CELLS", plain(range(99)), "more than 90 readings"),
        ("delimited.CHUNK_BYTES", "x" * 200, "a line is longer"),
    ],
    ids=["file", "gzip", "json", "readings", "line"],
)
def test_each_limit_holds(monkeypatch, limit, content, message):
    monkeypatch.setattr(f"advisor.sources.files.{limit}", 90)
    assert message in usage(content, options=IN + BYTES).err


def test_a_mistake_far_into_a_file_has_its_line(monkeypatch):
    monkeypatch.setattr("advisor.sources.files.delimited.CHUNK_BYTES", 100)
    assert "line 42: 'lots'" in usage(plain([*range(40), "lots", 1])).err
