# Like the exporter's KRaft example: a catch-all folds the user into the metric's name.
lowercaseOutputName: true
rules:
  - pattern: 'kafka.server<type=((?:Produce|Fetch|Request), .+)><>([a-z-]+)'
    name: kafka_server_$1_$2
