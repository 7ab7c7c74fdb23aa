cluster:
  name: payments-prod
  kind: kafka
  bootstrap: payments-prod.example.com:9093
  client_properties: /secrets/client.properties
history:
  url: http://prometheus.monitoring:9090
  labels: {cluster: payments-prod}
mode: approve
lending: true
tiers:
  bronze: {ingress: 2 MB/s, egress: 6 MB/s}
  silver: {ingress: 10 MB/s, egress: 30 MB/s}
  gold: {ingress: 50 MB/s, egress: 150 MB/s}
slack:
  channel: C0123ABCD
  approvers: [S0456EFGH]
  bot_token: {file: /secrets/slack-bot-token}
  app_token: {file: /secrets/slack-app-token}
