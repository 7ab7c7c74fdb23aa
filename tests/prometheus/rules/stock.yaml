# Like Strimzi's stock rules: topics and load are kept, and the quota beans match nothing.
lowercaseOutputName: true
rules:
  - pattern: 'kafka.server<type=(\w+), name=(\w+)Percent><>MeanRate'
    name: kafka_server_$1_$2_percent
    type: GAUGE
  - pattern: 'kafka.server<type=(\w+), name=(\w+)PerSec, topic=(.+)><>Count'
    name: kafka_server_$1_$2_total
    type: COUNTER
    labels: {topic: $3}
  - pattern: 'kafka.server<type=(\w+), name=(\w+)PerSec><>Count'
    name: kafka_server_$1_$2_total
    type: COUNTER
  - pattern: 'kafka.server<type=(\w+), name=(\w+)><>Count'
    name: kafka_server_$1_$2_count
    type: COUNTER
  - pattern: 'kafka.server<type=(\w+), name=(\w+)><>Value'
    name: kafka_server_$1_$2
    type: GAUGE
  - pattern: 'kafka.network<type=RequestMetrics, name=(\w+), request=(\w+)><>99thPercentile'
    name: kafka_network_requestmetrics_$1
    labels: {request: $2, quantile: "0.99"}
