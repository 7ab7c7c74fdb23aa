# yaml-language-server: $schema=policy.schema.json
# Kafka under Strimzi, whose User Operator reverts any quota that its KafkaUser does not hold. So the advisor only
# reads, and approval yields a patch for Git. See docs/gitops.md.
cluster:
  name: my-cluster                   # the name of the Kafka resource
  kind: kafka
  bootstrap: my-cluster-kafka-bootstrap:9093
  client_properties: client.properties   # for a user with the read permissions of docs/apache-kafka.md
  writer: git
  patch_format: strimzi
  capacity: {ingress: 100 MB/s, egress: 300 MB/s}
history:
  # Strimzi's stock exporter rules drop the per-user metrics. Add those in deploy/jmx-exporter.yaml, or use `topics`.
  kind: prometheus
  url: http://prometheus-operated:9090
  labels: {strimzi_io_cluster: my-cluster}
  broker_label: pod                  # unlike `instance`, it survives a restart
timezone: UTC
mode: approve
tiers:                               # cluster-wide; patches hold the rate for each broker
  bronze: {ingress: 2 MB/s, egress: 6 MB/s}
  silver: {ingress: 10 MB/s, egress: 30 MB/s}
  gold: {ingress: 50 MB/s, egress: 150 MB/s}
# There is no default_tier, since a default quota would also bind Strimzi's own users.
tenants:                             # a TLS user's principal is CN=NAME
  - {match: "*,O=io.strimzi", managed: false}   # the operators, the exporter and Cruise Control
  - {match: "*checkout*", priority: critical, min_tier: silver}
  - {match: "*etl-*", class: batch, finish_by: "06:00"}
