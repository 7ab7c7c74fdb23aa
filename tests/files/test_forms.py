"""Every form of the same readings gives the same history."""

import gzip
import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support.history_files import (
    BYTES,
    HEAD,
    IN,
    IN_UTC,
    PLAIN,
    T,
    confluent,
    iso,
    parquet,
    plain,
    prometheus,
    rates,
    usage,
)

TIMES = [datetime.fromtimestamp(T + seconds, UTC) for seconds in (0, 300)]
ROWS = confluent([300_000, 600_000], principal_id="007")
RATE = {"__name__": "kafka_server_produce_byte_rate", "user": "007"}
PER_SECOND = {"family": "time", "name": "second"}


def wide(first, second, title="007", delimiter=","):
    return (
        f"Time,{title}\n{T}000,|1\n{T + 300}000,|2".replace(",", delimiter).replace("|1", first).replace("|2", second)
    )


def datadog(values, unit):
    points = [[1000.0 * (T + 300 * i), value] for i, value in enumerate(values)]
    series = {"metric": "kafka.bytes_in", "tag_set": ["user:007"], "interval": 300, "unit": unit, "pointlist": points}
    return json.dumps({"status": "ok", "series": [series], "times": [], "values": []})


FORMS = {
    "plain": (PLAIN, []),
    "gzip": (gzip.compress(PLAIN.encode(), mtime=0), []),
    "utf-16": (PLAIN.replace(",", "\t").encode("utf-16"), []),
    "untidy": ("\ufeffUsage\r\n\r\n" + PLAIN.replace("\n", "\r\n  \r\n") + ",,\r\n", []),
    "repeats": (PLAIN + PLAIN.removeprefix(HEAD), []),
    "joined with cat": (f"\ufeff{plain([1000], tenant='007')}\ufeff{plain([2000], start=300, tenant='007')}", []),
    "unit in the title": (PLAIN.replace("ingress", "Ingress (kB/s)").replace("000\n", "\n"), []),
    "unit in a column": (f"time,principal,ingress,unit\n{T},007,1,kB/s\n{T + 300},007,16,kbit/s\n", []),
    "metric in a column": (f"time,principal,metric,value\n{T},007,ingress,1000\n{T + 300},007,ingress,2000\n", []),
    "grafana bits": ('\ufeff"Time","007"\r\n2025-03-03 09:00:00,8 kb/s\r\n2025-03-03 09:05:00,16.0 kb/s', IN + IN_UTC),
    "grafana short": (wide("1 K", "0.002 Mil"), IN + BYTES),
    "grafana totals": (wide("300 kB", "600 kB"), [*IN, "--unit", "B/step"]),
    "grafana labels": (wide("1000", "2000", '"{user=""007""}"'), IN + BYTES),
    "grafana with a total": (wide("1000,1000", "2000,2000", "007,Total"), IN + BYTES),
    "grafana rows": (
        '"Series";"Time";"Value"\n"007";"2025-03-03T11:00:00+02:00";1000\n"007";"2025-03-03T11:05:00+02:00";2000',
        IN + BYTES,
    ),
    "german": ("sep=;\nTime;007\n03.03.2025 09:00;1.000,0\n03.03.2025 09:05;2.000,0", IN + IN_UTC + BYTES),
    "cloudwatch": (
        "Id,m1\nStatusCode,Complete\nMessages,\nFull label,AWS/Kafka 007\nLabel,007\n"
        "2025/03/03 09:00:00,1000\n2025/03/03 09:05:00,2000\n",
        IN + IN_UTC + BYTES,
    ),
    "datadog csv": (
        "query,group,time,value\n"
        f"bytes_in,user:007,{iso(0)},1000\nbytes_in,user:007,{iso(300)},2000\nbytes_in,user:N/A,{iso(0)},5\n",
        BYTES,
    ),
    "datadog json": (datadog([8, 16], [{"name": "kilobit"}, PER_SECOND]), []),
    "datadog json with no time unit": (datadog([1000, 2000], [{"name": "byte"}, None]), BYTES),
    "prometheus brokers": (
        prometheus((RATE | {"instance": "b1"}, [400, 500]), (RATE | {"instance": "b2"}, [600, 1500])),
        [],
    ),
    "prometheus replicas": (prometheus(*((RATE | {"replica": name}, [1000, 2000]) for name in "ab")), []),
    "prometheus counter": (
        prometheus(({"__name__": "bytes_in_total", "user": "007"}, [10**13, 10**13 + 300_000, 10**13 + 900_000])),
        [],
    ),
    "prometheus topics and their total": (
        prometheus(({"topic": "007", "pod": "b1"}, [1000, 2000]), ({"pod": "b1"}, [1000, 2000])),
        IN + BYTES,
    ),
    "prometheus gzip": (gzip.compress(prometheus((RATE, [1000, 2000, "NaN", "+Inf"])).encode(), mtime=0), []),
    "confluent flat": (json.dumps({"data": ROWS[::-1]}), IN),
    "confluent unwrapped": ("\n".join(map(json.dumps, ROWS)), IN),
    "confluent grouped": (
        json.dumps({"data": [{"metric.principal_id": "007", "points": confluent([300_000, 600_000])}]}),
        IN,
    ),
    "confluent by request type": (
        json.dumps(
            {"data": [r for kind in "AB" for r in confluent([150_000, 300_000], principal_id="007", type=kind)]}
        ),
        IN,
    ),
    "parquet long": (parquet(timestamp=TIMES, principal=["007"] * 2, value=pa.array([1e3, 2e3], pa.float32())), IN),
    "parquet wide": (parquet(**{"ts": TIMES, "007": [1000, 2000], "__index_level_0__": [5, 9]}), IN + BYTES),
    "parquet odd types": (
        parquet(
            timestamp=pa.array(TIMES, pa.timestamp("ns", "Asia/Kolkata")),
            principal=pa.DictionaryArray.from_arrays([1, 1], ["filtered out", "007"]),
            ingress=[Decimal("1000.00"), Decimal("2000.00")],
            egress=pa.nulls(2),
            notes=[[1], []],
        ),
        [],
    ),
    "parquet text": (
        parquet(time=[T, T + 300], user=[b"007"] * 2, ingress=pa.array(["1 kB/s", "2 kB/s"], pa.large_string())),
        [],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_history(form):
    content, options = FORMS[form]
    result = usage(content, options=options)
    assert result.out == PLAIN, result.err


def test_names_that_no_row_has_are_no_tenants():
    assert "Usage of 1 tenant " in usage(FORMS["parquet odd types"][0], form="table").out


def test_grafana_writes_fractions_of_a_byte_with_a_small_m():
    assert rates(usage(wide("500 mB/s", "2 MB/s"), options=IN)) == [0.5, 2e6]


def test_points_are_decimal_marks_once_a_number_shows_it():
    assert rates(usage(wide("1.234", "0.5", delimiter=";"), options=IN + BYTES)) == [1.234, 0.5]


def test_a_counter_gives_no_rate_across_a_restart():
    counter = prometheus(({"__name__": "bytes_out_total", "user": "a"}, [0, 3000, 300, 6300]))
    assert usage(counter).out == f"timestamp,principal,egress\n{iso(0)},a,10\n{iso(600)},a,20\n"


def test_a_partial_last_interval_is_left_out(caplog):
    reply = json.dumps({"data": confluent([300_000, 330_000, 90_000], principal_id="a")})
    assert rates(usage(reply, options=IN)) == [1000, 1100]
    assert usage(reply, options=IN, form="json").json["end"] == iso(600)
    assert "09:10:00 UTC, is left out" in caplog.text


def test_a_reply_with_more_pages_says_so(caplog):
    assert usage(json.dumps({"data": ROWS, "meta": {"pagination": {"next_page_token": "x"}}}), options=IN).out == PLAIN
    assert "another page" in caplog.text


def test_throttle_time_above_zero_marks_the_step():
    rows = "".join(f"{iso(300 * i)},a,5,{ms}\n" for i, ms in enumerate(("0", "35.5", "", "2 ms")))
    assert rates(usage(f"timestamp,principal,egress,egress_throttle_ms\n{rows}")) == [0, 1, 0, 1]


def test_throttle_time_may_come_in_a_file_of_its_own():
    throttling = prometheus((RATE | {"__name__": "kafka_server_produce_throttle_time"}, [0, 12]))
    assert rates(usage(PLAIN, throttling)) == [0, 1]


def test_an_encoded_user_and_a_client_id_name_the_tenant():
    reply = prometheus((RATE | {"user": "etl%40acme.example"}, [1, 1]), (RATE | {"client_id": "web"}, [2, 2]))
    found = [row["principal"] for row in usage(reply, form="json").json["usage"]]
    assert found == ["user=007,client-id=web", "etl@acme.example"]
