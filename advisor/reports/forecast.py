"""The forecast and its backtest, as text for people and as JSON."""

import calendar
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo

import numpy as np

from advisor.advice.growth import describe_growth
from advisor.advice.outlook import P50, P95, P99, zone_of
from advisor.domain.clock import HOUR
from advisor.domain.quota import Resource
from advisor.domain.units import count, format_duration, format_rate
from advisor.planning.forecasts import Pattern, Prospect
from advisor.reports.forecast_chart import LEGEND, chart, sparkline
from advisor.reports.forecast_csv import LEVEL_NAMES, write_csv
from advisor.reports.terminal import print_json, print_table, say
from models.decomposition import Decomposition
from models.forecast import Score
from models.forecast.quantiles import WEEK

THIN = "too little history"
FAINT = 0.05  # of the busiest hour: a season that swings by less is not worth a sentence


def print_forecast(prospects: Sequence[Prospect], form: str) -> None:
    if form == "csv":
        write_csv(prospects)
    elif form == "json":
        print_json(_forecast_json(prospects))
    elif any(made.patterns for made in prospects):
        _print_tenants(prospects)
    else:
        _print_overview(prospects)


def print_backtest(scores: Mapping[Resource, Score | None], hours: int, form: str) -> None:
    judged = {direction: score for direction, score in scores.items() if score}
    if form == "json":
        print_json({"hours": hours, "backtest": [_score_json(*item) for item in judged.items()]})
    elif form == "csv":
        print("direction,tenants,better_than_naive,loss_against_naive", *LEVEL_NAMES, sep=",")
        for direction, score in judged.items():
            figures = (f"{figure:.4f}" for figure in (score.loss_against_naive, *score.coverage))
            print(direction, score.series, score.better, *figures, sep=",")
    elif not judged:
        say("There is nothing to judge: no tenant's demand is known and varies, before and in the hours held out.")
    else:
        say(f"The last {format_duration(hours * HOUR)}, forecast from the history before them", "bold")
        print_table(
            ["Direction", ">Loss against naive", ">Tenants better", *(f">Under {name}" for name in LEVEL_NAMES)],
            (
                [
                    direction,
                    f"{score.loss_against_naive:.2f}",
                    f"{score.better:,} of {score.series:,}",
                    *(f"{part:.1%}" for part in score.coverage),
                ]
                for direction, score in judged.items()
            ),
        )
        say()
        say('A loss under 1 beats seasonal naive, which is "the same as last week".')
        say("An honest p95 has about 95% of the hours at or under it.")


def _print_overview(prospects: Sequence[Prospect]) -> None:
    rows = [row for made in prospects for row in _overview_rows(made)]
    headers = ["Tenant", "Direction", ">Last week", ">p50", ">p95", ">p99", "p95 over time"]
    say(_heading(prospects[0]), "bold")
    print_table(headers, (cells for _, cells in sorted(rows, key=lambda row: -row[0])))
    say()
    say("Each rate is that of the highest hour. Name a tenant for its chart, seasons and growth.")
    for made in prospects:
        if accuracy := made.outlook.accuracy:
            say(
                f"On the newest {made.peaks.direction}, held out, the loss was {accuracy.loss_against_naive:.2f} of "
                f"seasonal naive's, and p95 covered {accuracy.p95_coverage:.0%} of the hours."
            )


def _overview_rows(made: Prospect) -> Iterator[tuple[float, list[str]]]:
    last_week = np.fmax.reduce(made.peaks.values[:, -WEEK:], axis=1)
    highest = made.outlook.quantiles.max(axis=1)[:, [P50, P95, P99]].tolist()
    for row in made.rows:
        past = format_rate(float(last_week[row])) if np.isfinite(last_week[row]) else "unknown"
        shape = THIN if made.outlook.thin[row] else sparkline(made.outlook.quantiles[row, :, P95])
        yield (
            highest[row][1],
            [made.peaks.label(row), made.peaks.direction, past, *map(format_rate, highest[row]), shape],
        )


def _print_tenants(prospects: Sequence[Prospect]) -> None:
    say(_heading(prospects[0]), "bold")
    for row in dict.fromkeys(row for made in prospects for row in made.rows):
        for made in (made for made in prospects if row in made.patterns):
            say()
            say(f"{made.peaks.label(row)}, {made.peaks.direction}", "bold")
            for line in (*chart(made, row), *_sentences(made, row)):
                say(line)
    say()
    say(LEGEND)


def _heading(made: Prospect) -> str:
    zone, length = zone_of(made.peaks.policy), format_duration(made.outlook.quantiles.shape[1] * HOUR)
    return f"Peak demand in the {length} from {made.outlook.start.astimezone(zone):%a %d %b %Y %H:%M} ({zone})"


def _sentences(made: Prospect, row: int) -> Iterator[str]:
    ahead, zone = made.outlook, zone_of(made.peaks.policy)
    if ahead.thin[row]:
        known = count(int(np.isfinite(made.peaks.values[row]).sum()), "hour")
        highest = format_rate(ahead.quantiles[row].max())
        yield f"{THIN.capitalize()} ({known}), so the intervals are wide: p99 is {highest}."
        return
    if not ahead.quantiles[row].any():
        yield "It is idle."
        return
    hour = int(ahead.quantiles[row, :, P95].argmax())
    rates = (f"{name} {format_rate(rate)}" for name, rate in zip(LEVEL_NAMES, ahead.quantiles[row, hour], strict=True))
    yield f"Highest  {(ahead.start + hour * HOUR).astimezone(zone):%a %d %b %H:%M}: {', '.join(rates)}."
    if (scale := ahead.surge[row].max()) > 1:
        yield f"Events   The policy scales {count(int((ahead.surge[row] > 1).sum()), 'hour')} by up to {scale:g}."
    pattern = made.patterns[row]
    if pattern.parts:
        yield from _describe_parts(pattern.parts)
    yield f"Growth   {_describe_growth(pattern, made.peaks.direction, zone)}"


def _describe_parts(parts: Decomposition) -> Iterator[str]:
    first, last = (format_rate(max(float(rate), 0)) for rate in parts.trend[[0, -1]])
    yield f"Trend    From {first} to {last} in {format_duration(len(parts.trend) * HOUR)}."
    hours, days = [f"at {hour:02d}:00" for hour in range(24)], [f"on {day}" for day in calendar.day_name]
    for title, season, times in (("Daily ", parts.daily, hours), ("Weekly", parts.weekly, days)):
        if np.ptp(season) < FAINT * (parts.trend.mean() + parts.daily.max()):
            yield f"{title}   Flat."
        else:
            above, below = format_rate(float(season.max())), format_rate(-float(season.min()))
            yield f"{title}   {above} above the trend {times[season.argmax()]}, {below} below {times[season.argmin()]}."
    yield f"Noise    {parts.unexplained:.0%} of the variation."


def _describe_growth(pattern: Pattern, direction: Resource, zone: tzinfo) -> str:
    if not pattern.growth:
        return "None that is steady." if pattern.parts else "None shows; seasons and growth take 15 days that vary."
    tier, crossing = pattern.outgrows or ("", None)
    return describe_growth(pattern.growth, direction) + (f" It {crossing.outgrows(tier, zone)}." if crossing else "")


def _forecast_json(prospects: Sequence[Prospect]) -> dict[str, object]:
    return {
        "start": prospects[0].outlook.start,
        "accuracy": {made.peaks.direction: made.outlook.accuracy for made in prospects},
        "forecasts": [_series_json(made, row) for made in prospects for row in made.rows],
    }


def _series_json(made: Prospect, row: int) -> dict[str, object]:
    series: dict[str, object] = {
        "principal": made.peaks.tenants[row],
        "direction": made.peaks.direction,
        "too_little_history": bool(made.outlook.thin[row]),
        **dict(zip(LEVEL_NAMES, made.outlook.quantiles[row].T.astype(float).round(3).tolist(), strict=True)),
    }
    if pattern := made.patterns.get(row):
        series["decomposition"] = pattern.parts and {k: np.asarray(v).tolist() for k, v in vars(pattern.parts).items()}
        series["growth"] = pattern.growth
        tier, when = pattern.outgrows or ("", None)
        series["outgrows"] = when and {
            "tier": tier,
            **{k: getattr(when, k) for k in ("earliest", "expected", "latest")},
        }
    return series


def _score_json(direction: Resource, score: Score) -> dict[str, object]:
    return {
        "direction": direction,
        "tenants": score.series,
        "better_than_naive": score.better,
        "loss_against_naive": score.loss_against_naive,
        "coverage": dict(zip(LEVEL_NAMES, score.coverage, strict=True)),
    }
