# yaml-language-server: $schema=policy.schema.json
# A staging cluster that tunes itself. docs/policy.md lists every key; docs/safety.md says what auto mode may do.

cluster:
  name: payments-staging
  kind: kafka
  bootstrap: kafka.staging.example.com:9093
  client_properties: client.properties   # the file that kafka-configs.sh takes, relative to this one
  capacity: {ingress: 60 MB/s, egress: 180 MB/s}   # leave it out to have it estimated from the brokers' load

history:
  kind: prometheus
  url: http://prometheus.staging.example.com:9090
  labels: {cluster: payments-staging}    # picks this cluster's series

timezone: Europe/Berlin
mode: auto                               # acts within the guardrails; what it may not do waits for a person

tiers:                                   # cluster-wide rates; MB/s, MiB/s and Mbit/s are all understood
  bronze: {ingress: 1 MB/s, egress: 3 MB/s}
  silver: {ingress: 5 MB/s, egress: 15 MB/s}
  gold: {ingress: 20 MB/s, egress: 60 MB/s}

tenants:                                 # the first match wins
  - {match: "loadtest-*", class: batch, priority: low}
  - {match: mirror-maker, managed: false}

guardrails:
  cooldown: 6h                           # between planned changes to one tenant
  max_changes_per_hour: 10
  min_history: 7d                        # before any planned cut
