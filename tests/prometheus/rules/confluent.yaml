# Yields the names of Confluent's monitoring stack, which Strimzi's Metrics Reporter shares.
lowercaseOutputName: true
rules:
  - pattern: 'kafka.server<type=(Produce|Fetch|Request), user=([^,]+), client-id=(.+)><>([a-z-]+)'
    name: kafka_server_$1_$4
    labels: {user: $2, client_id: $3}
  - pattern: 'kafka.server<type=(Produce|Fetch|Request), (user|client-id)=(.+)><>([a-z-]+)'
    name: kafka_server_$1_$4
    labels: {$2: $3}
  - pattern: 'kafka.server<type=KafkaRequestHandlerPool, name=(RequestHandlerAvgIdlePercent)><>OneMinuteRate'
    name: kafka_server_kafkarequesthandlerpool_$1_oneminuterate
  - pattern: 'kafka.network<type=RequestMetrics, name=(\w+), request=(\w+)><>99thPercentile'
    name: kafka_network_requestmetrics_$1
    labels: {request: $2, quantile: "0.99"}
  - pattern: 'kafka.server<type=(\w+), name=(\w+), topic=(.+)><>Count'
    name: kafka_server_$1_$2
    labels: {topic: $3}
  - pattern: 'kafka.server<type=(\w+), name=(\w+)><>(Count|Value)'
    name: kafka_server_$1_$2
