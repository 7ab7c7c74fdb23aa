import csv
import io
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from unittest.mock import patch

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from advisor.domain.errors import InputError
from advisor.domain.history import History, Usage
from advisor.domain.quota import Resource
from advisor.domain.reading import FileHints
from advisor.reports.usage import plain_form
from advisor.sources.files import read_files
from tests.support.history_files import PLAIN, T, parquet, prometheus, save

in_one_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])

NAMES = st.text("ab07 ,;|\t\n\"'=+-@{}%é😀", min_size=1, max_size=6).filter(lambda name: name == name.rstrip())
RATES = st.none() | st.floats(0, 2**40, width=32)
SPELLINGS = [
    lambda time: f"{time:%Y-%m-%dT%H:%M:%SZ}",
    lambda time: f"{time:%Y/%m/%d %H:%M}",
    lambda time: f"{time:%d.%m.%Y %H:%M:%S}",
    lambda time: f"{time:%m/%d/%y %I:%M %p}",
    lambda time: f"{time:%d-%b-%y %H:%M}",
    lambda time: f"{time:%B %d, %Y %H:%M} UTC",
    lambda time: time.astimezone(timezone(timedelta(hours=-9.5))).isoformat(timespec="milliseconds"),
    lambda time: f"{time.timestamp():.0f}",
    lambda time: f"{time.timestamp():.0f}000",
    lambda time: f"{time.timestamp() / 86400 + 25569:.8f}",
]


@st.composite
def histories(draw):
    tenants, steps = sorted(draw(st.sets(NAMES, min_size=1, max_size=3))), draw(st.integers(2, 6))
    size, usage = len(tenants) * steps, {}
    for direction in (Resource.INGRESS, Resource.EGRESS):
        mean = np.array(draw(st.lists(RATES, min_size=size, max_size=size)), np.float32).reshape(-1, steps)
        mean[0, 0] = 0.5
        usage[direction] = Usage.of(mean, mean > 1000 if draw(st.booleans()) else None)
    start = datetime.fromtimestamp(T, UTC) + timedelta(days=draw(st.integers(10, 20)))
    return History(start, timedelta(minutes=draw(st.sampled_from([1, 5, 10, 60]))), steps, tuple(tenants), usage)


def printed(history):
    return "".join(plain_form(history))


def read(content):
    return read_files(save(content), FileHints(timezone=UTC))


@in_one_folder
@given(histories())
def test_any_history_that_is_printed_reads_back(history):
    assert printed(read(printed(history))) == printed(history)


@in_one_folder
@given(histories(), st.randoms(), st.sampled_from(",;\t|"), st.sampled_from(SPELLINGS), st.data())
def test_layout_and_spelling_make_no_difference(history, random, delimiter, spell, data):
    titles, *rows = csv.reader(io.StringIO(printed(history), newline=""))
    for row in rows:
        row[0] = spell(datetime.fromisoformat(row[0]))
    random.shuffle(rows)
    columns = random.sample(range(len(titles)), len(titles))
    text = io.StringIO()
    quoting = data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    ending = data.draw(st.sampled_from(["\n", "\r\n"]))
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows([row[column] for column in columns] for row in (titles, *rows))
    content = text.getvalue().encode(data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))
    assert printed(read(content)) == printed(history)


@in_one_folder
@given(histories(), st.integers(200, 400))
def test_it_does_not_matter_where_a_file_is_cut_into_chunks(history, size):
    with patch("advisor.sources.files.delimited.CHUNK_BYTES", size):
        assert printed(read(printed(history))) == printed(history)


SAMPLES = [
    PLAIN.encode(),
    b'"Time";"a";"b"\r\n13/03/2025 09:00;1,5 MB/s;2 kb/s\r\n13/03/2025 09:05;;3 B/s',
    prometheus(({"__name__": "bytes_in_total", "user": "a"}, [1, 2, 3])).encode(),
    parquet(time=[T, T + 300], principal=["a", "a"], ingress=[1.0, 2.0]),
]


@settings(in_one_folder, max_examples=300)
@given(st.sampled_from(SAMPLES), st.randoms(), st.binary(max_size=2) | st.sampled_from([b'"', b"\n", b",", b"9"]))
def test_a_damaged_file_is_read_or_refused(sample, random, junk):
    place = random.randrange(len(sample))
    with suppress(InputError):
        history = read_files(save(sample[:place] + junk + sample[place + 1 :]), FileHints(Resource.INGRESS, None, UTC))
        assert all(np.nanmin(usage.mean) >= 0 for usage in history.usage.values())
