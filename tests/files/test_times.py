"""Zones, steps, and the joining of several files."""

import json
from pathlib import Path

import pytest

from advisor.domain.clock import DAY
from advisor.domain.reading import FileHints
from advisor.sources.files import read_files
from tests.support.history_files import HEAD, IN, IN_UTC, T, confluent, iso, plain, prometheus, rates, save, usage

BERLIN = ["--timezone", "Europe/Berlin"]
NIGHT = ("01:30", "02:00", "02:30", "02:00", "02:30", "03:00")


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_the_repeated_hour_is_two_hours(order):
    rows = [f"2025-10-26 {time},a,{number}\n" for number, time in enumerate(NIGHT)]
    result = usage(HEAD + "".join(rows[::order]), options=BERLIN)
    assert rates(result) == [0, 1, 2, 3, 4, 5]
    assert result.out.endswith("2025-10-26T02:00:00Z,a,5\n")


def test_a_later_tenant_that_starts_earlier_does_not_swap_the_hours():
    rows = [f"2025-10-26 {time},a,{number}\n" for number, time in enumerate(NIGHT)]
    assert rates(usage(HEAD + "".join(rows) + "2025-10-26 01:00,b,9\n", options=BERLIN)) == [0, 1, 2, 3, 4, 5, 9]


def test_a_file_that_ends_before_the_clocks_go_back_is_no_longer_for_it():
    content = HEAD + "".join(f"2025-10-26 {time},a,1\n" for time in NIGHT[:3])
    assert usage(content, options=BERLIN, form="json").json["end"] == "2025-10-26T01:00:00Z"


def test_a_time_that_the_clocks_skipped_shows_a_wrong_zone():
    assert "check --timezone" in usage(f"{HEAD}2025-03-30 02:30,a,1\n", options=BERLIN).err


def test_one_date_settles_the_order_of_all_whatever_the_option_says():
    out = usage(f"{HEAD}12/01/2025,a,1\n13/01/2025,a,2\n", options=[*IN_UTC, "--date-order", "mdy"]).out
    assert out == f"{HEAD}2025-01-12T00:00:00Z,a,1\n2025-01-13T00:00:00Z,a,2\n"


def test_jitter_and_offsets_keep_each_reading_in_its_step():
    jitter = [0, 2, -1, 3, -2, 1, 0, -3]
    rows = [
        f"{iso(300 * i + late + by)},{t},{i}\n" for t, by in (("a", 0), ("b", 149)) for i, late in enumerate(jitter)
    ]
    assert usage(HEAD + "".join(rows)).out == plain(range(8)) + plain(range(8), tenant="b").removeprefix(HEAD)


def test_a_missing_row_is_unknown_and_not_zero():
    (row,) = usage(plain([10, 20]) + f"{iso(900)},a,30\n", form="json").json["usage"]
    assert (row["mean"], row["known"]) == (20, 0.75)


def test_files_add_directions_and_times():
    out = usage(plain([1, 2]), plain([2, 3], start=300), plain([7, 8]).replace("ingress", "egress")).out
    assert out.splitlines()[1:] == [f"{iso(0)},a,1,7", f"{iso(300)},a,2,8", f"{iso(600)},a,3,"]


def test_a_total_and_its_brokers_are_not_added_up():
    name = {"__name__": "produce_byte_rate", "user": "a"}
    brokers = prometheus((name | {"pod": "b1"}, [4, 5, 1]), (name | {"pod": "b2"}, [6, 15, 2]))
    assert rates(usage(plain([10, 20]), brokers)) == [10, 20, 3]


def test_the_next_export_completes_a_partial_interval():
    replies = [json.dumps(confluent(totals, principal_id="a")) for totals in ([3000, 2850], [3000, 3300, 3600])]
    assert rates(usage(*replies, options=IN)) == [10, 11, 12]


def test_where_steps_differ_the_finer_file_wins():
    assert rates(usage(plain([50, 60], step=900), plain([1, 2], start=900))) == [50, 50, 50, 1, 2, 60]


def test_minutes_keep_their_peak_beside_longer_steps():
    (row,) = usage(plain([1, 1, 6, 1, 1], step=60), plain([2, 2], start=300), form="json").json["usage"]
    assert (row["mean"], row["peak"]) == (2, 6)


def test_days_are_remembered_as_days():
    assert read_files(save(plain([1, 2], step=86400), plain([1, 2])), FileHints()).coarsest == DAY


def test_topics_that_stand_in_for_tenants_are_marked_as_guesses():
    Path("h").write_text(
        json.dumps([{"metric": {"__name__": "produce_byte_rate", "topic": "t"}, "values": [[T, "1"]]}])
    )
    assert read_files([Path("h")], FileHints()).inferred == {"t"}
