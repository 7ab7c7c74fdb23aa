"""Proposals, decisions, the lock, and the one place that writes quotas."""
