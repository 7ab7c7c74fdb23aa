"""The demand to plan for: the ordinary peak of the past, raised by the forecast and by the policy's events."""

from dataclasses import dataclass

import numpy as np

from advisor.advice.outlook import P50, P90, Outlook, outlook
from advisor.advice.profiles import Profile, Survey
from models.fairshare import SLOT_MINUTES
from models.jobs import DAY_MINUTES
from models.series import Indices, Numbers, row_means, zeroed

HORIZON = 7 * 24  # hours

_FURTHEST = 1.5  # times the ordinary peak: a forecast beyond it is chasing a one-off


@dataclass(frozen=True, eq=False)
class Expectation:
    """One resource, with a value for each tenant."""

    outlook: Outlook
    forecast: Numbers  # the highest hour's 90th percentile, without events
    peak: Numbers  # the highest demand of an ordinary week
    scale: Numbers  # of the largest event in the coming week, or 1
    services: Numbers  # the services' peaks together: in the last hour, then the median forecast with events
    growth: Numbers  # for each half hour of the week: their coming demand over their past, without events; at least 1


def expect(found: Survey, profile: Profile) -> Expectation:
    history, start = found.history, found.hourly_start(profile.demand.resource)
    without_one_offs = np.minimum(profile.hourly, profile.peak[:, None].astype(np.float32))
    ahead = outlook(without_one_offs, start, history.tenants, history.names, found.policy, HORIZON)
    forecast = np.fmax.reduce(ahead.quantiles[:, :, P90] / ahead.surge, axis=1, initial=0)
    peak = np.clip(forecast, profile.peak, _FURTHEST * profile.peak)
    jobs = list(profile.jobs)
    peak[jobs] = profile.peak[jobs]  # more work makes a job longer, not faster
    services = np.setdiff1d(np.arange(len(profile.peak)), jobs)
    usual = np.minimum(ahead.quantiles[services, :, P50] / ahead.surge[services], profile.peak[services, None])
    together, growth = np.nansum(usual * ahead.surge[services], axis=0), _growth(found, profile, services, usual, ahead)
    last_hour = zeroed(profile.hourly[services, -1]).sum()
    return Expectation(ahead, forecast, peak, ahead.surge.max(axis=1), np.append(last_hour, together), growth)


def _growth(found: Survey, profile: Profile, services: Indices, coming: Numbers, ahead: Outlook) -> Numbers:
    """Each coming hour is held against the same hour of the past weeks."""
    hourly = np.minimum(profile.demand.hourly[services], profile.peak[services, None].astype(np.float32))
    past = np.where(np.isfinite(hourly).any(axis=0), zeroed(hourly).sum(axis=0), np.nan)
    weeks = np.pad(past, (-len(past) % HORIZON, 0), constant_values=np.nan).reshape(-1, HORIZON)
    before = row_means(weeks.T)
    ratios = np.divide(np.nansum(coming, axis=0), before, out=np.ones(HORIZON), where=before > 0)
    first = ahead.start.astimezone(found.policy.timezone)
    slot = (first.weekday() * DAY_MINUTES + 60 * first.hour + first.minute) // SLOT_MINUTES
    return np.roll(np.repeat(np.maximum(ratios, 1), 60 // SLOT_MINUTES), slot)
