"""The demand to plan for: the ordinary peak of the past, raised by the forecast and by the policy's events."""

from dataclasses import dataclass

import numpy as np

from advisor.advice.outlook import P50, P90, Outlook, outlook
from advisor.advice.profiles import Profile, Survey
from models.series import Numbers, row_means

HORIZON = 7 * 24  # hours

_FURTHEST = 1.5  # times the ordinary peak: a forecast beyond it is chasing a one-off


@dataclass(frozen=True, eq=False)
class Expectation:
    """One resource, with a value for each tenant."""

    outlook: Outlook
    forecast: Numbers  # the highest hour's 90th percentile, without events
    peak: Numbers  # the highest demand of an ordinary week
    scale: Numbers  # of the largest event in the coming week, or 1
    growth: float  # of the services together, events included; at least 1


def expect(found: Survey, profile: Profile) -> Expectation:
    history, start = found.history, found.hourly_start(profile.demand.resource)
    without_one_offs = np.minimum(profile.hourly, profile.peak[:, None].astype(np.float32))
    ahead = outlook(without_one_offs, start, history.tenants, history.names, found.policy, HORIZON)
    forecast = np.fmax.reduce(ahead.quantiles[:, :, P90] / ahead.surge, axis=1, initial=0)
    peak = np.clip(forecast, profile.peak, _FURTHEST * profile.peak)
    jobs = list(profile.jobs)
    peak[jobs] = profile.peak[jobs]  # more work makes a job longer, not faster
    return Expectation(ahead, forecast, peak, ahead.surge.max(axis=1), _growth(profile, ahead))


def _growth(profile: Profile, ahead: Outlook) -> float:
    services = np.setdiff1d(np.arange(len(profile.peak)), list(profile.jobs))
    most = profile.peak[services, None].astype(np.float32)
    usual = np.minimum(ahead.quantiles[services, :, P50] / ahead.surge[services], most)
    total, past = np.nansum(usual, axis=0), row_means(np.minimum(profile.demand.hourly[services], most)).sum()
    if not (past > 0 and total.min() > 0):
        return 1.0
    events = np.max(np.nansum(usual * ahead.surge[services], axis=0) / total)
    return float(max(total.mean() / past, 1) * events)
