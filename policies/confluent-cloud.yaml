# yaml-language-server: $schema=policy.schema.json
# An Enterprise, Freight or Dedicated cluster on Confluent Cloud. See docs/confluent-cloud.md.
cluster:
  name: payments-cloud
  kind: confluent-cloud
  confluent:
    environment: env-abc123
    cluster: lkc-abc123
    # Cloud API keys, not keys of the Kafka cluster.
    read_key: {key: {env: CONFLUENT_READ_KEY}, secret: {env: CONFLUENT_READ_SECRET}}
    write_key: {key: {env: CONFLUENT_WRITE_KEY}, secret: {env: CONFLUENT_WRITE_SECRET}}
  # If Terraform owns the quotas, drop write_key, and approval yields a patch instead.
  # writer: git
  # Capacity comes from the CKUs. Give it for Freight, or where you have measured less.
  # capacity: {ingress: 120 MB/s, egress: 360 MB/s}
history:
  kind: confluent-cloud
timezone: UTC
mode: advise                         # never writes; then approve, and auto
tiers:                               # cluster-wide, and at least 1 MB/s
  bronze: {ingress: 2 MB/s, egress: 6 MB/s}
  silver: {ingress: 10 MB/s, egress: 30 MB/s}
  gold: {ingress: 50 MB/s, egress: 150 MB/s}
# default_tier: bronze               # it would bind people too, so it needs the last rule below removed
tenants:                             # by id, such as sa-abc123, or by display name
  - {match: "checkout-*", priority: critical, min_tier: silver}
  - {match: "etl-*", class: batch, finish_by: "06:00"}
  - {match: "u-*", managed: false}   # people's accounts; quotas are for service accounts and pools
