"""Quotas in and out: Apache Kafka, Confluent Cloud and a simulated cluster."""
