"""The thresholds that the plan and the live path decide by. Each has its unit, its reason and a test."""

from datetime import timedelta

# Saturation

HIGH_LOAD = 0.8  # of the request handlers' time; past it, requests begin to queue
FULL = 0.95  # of capacity; metrics are too rough to ask for more
FULL_OF_CAPS = 0.99  # of capacity, where quotas set the total, since they are meant to come close to it
SET_BY_CAPS = 0.1  # of the total; with so much of it throttled, quotas set the total
SLOW_DELAY = 4, 50  # times the usual delay, and milliseconds; a request's delay must pass both to count as strain
CURED_DELAY = 2, 5  # the same for the canary while a flood is capped, since a capped flood still comes in bursts
HOT = 1.25  # times a broker's even share; past it, the cluster is judged by that broker
QUEUE_LINGERS = timedelta(minutes=10)  # for which a broker's percentile of queue time stays up after a flood
PERSISTS = 2  # intervals; one bad reading is no episode

# Baseline and attribution

BASELINE_MARGIN = 1.25  # times the rate that a tenant passes a tenth of the time, so that a busy day is no surge
LEAST_EXCESS = 0.15  # of the total; a smaller surge only tips over a cluster that was already too small
ALONGSIDE = 1 / 3  # of the largest surge; a smaller one would have fitted

# Sizing

FILL = 0.93  # of capacity, up to which caps and loans fill it; the rest absorbs what rises between two readings
CAP_HOLDS = timedelta(minutes=10)  # before a live cap gives way to room, so that it does not swing with each lull

# Lending

PRESSING = 0.8  # of a quota; from here the next reading may find the tenant throttled, so it is lent more now
LOAN_HEADROOM = 2.0  # times a borrower's highest use, so that it can catch up
FIRST_CALL = 4.0  # times its quota: how far a service comes before jobs, and how far a loan goes on no evidence
LOAN_KEPT = timedelta(hours=24)  # since a loan was last needed; what surged once often does at the same hour
LOOK_AHEAD = timedelta(minutes=5)  # from a decision until its steps are taken and the readings show them
RECOVERS = 1.05  # times a minute, by which the room for loans grows back after strain
