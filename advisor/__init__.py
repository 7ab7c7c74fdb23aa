"""Finds who starves whom on a shared Kafka cluster, and plans the quotas that stop it."""
