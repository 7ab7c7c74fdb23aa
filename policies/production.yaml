# yaml-language-server: $schema=policy.schema.json
# A production cluster on which a person approves every change. docs/policy.md lists every key.

cluster:
  name: payments-prod
  kind: kafka
  bootstrap: kafka-1.example.com:9093,kafka-2.example.com:9093
  client_properties: client.properties   # the file that kafka-configs.sh takes, relative to this one
  capacity: {ingress: 300 MB/s, egress: 900 MB/s}   # leave it out to have it estimated from the brokers' load

history:
  kind: prometheus
  url: http://prometheus.example.com:9090
  labels: {cluster: payments-prod}       # picks this cluster's series

timezone: Europe/Berlin                  # for seasons, windows, deadlines and the digest
mode: approve                            # start with advise, which never writes
lending: true                            # lends free capacity above quotas, and takes it back first, with no approval

tiers:                                   # cluster-wide rates; request_percentage is per broker, and 100 is one thread
  bronze: {ingress: 2 MB/s, egress: 6 MB/s}
  silver: {ingress: 10 MB/s, egress: 30 MB/s}
  gold: {ingress: 50 MB/s, egress: 150 MB/s}
  platinum: {ingress: 150 MB/s, egress: 450 MB/s, request_percentage: 400}
default_tier: bronze                     # advised for tenants that have no quota of their own

tenants:                                 # the first match wins; it matches the id or the display name
  - {match: "checkout-*", priority: critical, min_tier: gold, owner: S0123ABCD}
  - {match: "etl-*", class: batch, finish_by: "06:00"}
  - {match: kafka-connect, shared: true} # many applications use it
  - {match: mirror-maker, managed: false}

events:                                  # known surges: raised for ahead of time, and not learned from
  - {from: 2027-11-26, to: 2027-11-30, match: "checkout-*", scale: 3}

guardrails:
  two_approvers: [critical]
  freeze:                                # no new change starts; rollbacks and windows go on
    - {days: [fri], start: "16:00", end: "24:00"}
    - {days: [sat, sun]}

slack:                                   # the tokens come from SLACK_BOT_TOKEN and SLACK_APP_TOKEN
  channel: C0123ABCD
  approvers: [S0456EFGH]                 # users or user groups
  digest: {day: mon, at: "09:00"}
