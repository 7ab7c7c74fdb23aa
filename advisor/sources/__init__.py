"""History in: Prometheus, Confluent Cloud, topics and files."""
