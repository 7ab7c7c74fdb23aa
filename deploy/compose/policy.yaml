cluster:
  name: trial
  kind: kafka
  bootstrap: kafka:9092
history:
  url: http://prometheus:9090
  labels: {job: kafka}
  backfill: 1d
mode: approve
tiers:
  bronze: {ingress: 2 MB/s, egress: 6 MB/s}
  silver: {ingress: 10 MB/s, egress: 30 MB/s}
  gold: {ingress: 50 MB/s, egress: 150 MB/s}
