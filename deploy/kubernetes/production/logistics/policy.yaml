cluster:
  name: logistics-prod
  kind: kafka
  bootstrap: logistics-prod.example.com:9093
  client_properties: /secrets/client.properties
history:
  url: http://prometheus.monitoring:9090
  labels: {cluster: logistics-prod}
mode: advise
tiers:
  bronze: {ingress: 2 MB/s, egress: 6 MB/s}
  silver: {ingress: 10 MB/s, egress: 30 MB/s}
  gold: {ingress: 50 MB/s, egress: 150 MB/s}
