# Rules for the Prometheus JMX exporter that keep everything quota-advisor reads. On each broker:
#
#   KAFKA_OPTS=-javaagent:jmx_prometheus_javaagent.jar=9404:jmx-exporter.yaml
#
# To add them to rules that you already have, put the three quota rules first: the first match wins, and a
# catch-all would fold the user into the metric's name. The names are those of the exporter's own examples.
lowercaseOutputName: true

# Reading only these beans keeps a scrape cheap on a broker with many partitions.
includeObjectNames:
  - kafka.server:type=Produce,*
  - kafka.server:type=Fetch,*
  - kafka.server:type=Request,*
  - kafka.server:type=KafkaRequestHandlerPool,*
  - kafka.server:type=BrokerTopicMetrics,name=BytesInPerSec,*
  - kafka.server:type=BrokerTopicMetrics,name=BytesOutPerSec,*
  - kafka.server:type=ReplicaManager,name=UnderReplicatedPartitions
  - kafka.network:type=SocketServer,name=NetworkProcessorAvgIdlePercent
  - kafka.network:type=RequestMetrics,name=RequestQueueTimeMs,request=Produce
  - kafka.network:type=RequestMetrics,name=RequestQueueTimeMs,request=FetchConsumer

rules:
  # Usage and throttling of each pair, user and client id. A broker has none until some quota exists.
  - pattern: kafka.server<type=(Produce|Fetch|Request), user=([^,]+), client-id=(.+)><>(byte-rate|request-time|throttle-time)
    name: kafka_server_quota_$4
    type: GAUGE
    labels: {resource: $1, user: $2, clientId: $3}
  - pattern: kafka.server<type=(Produce|Fetch|Request), user=([^,]+)><>(byte-rate|request-time|throttle-time)
    name: kafka_server_quota_$3
    type: GAUGE
    labels: {resource: $1, user: $2}
  - pattern: kafka.server<type=(Produce|Fetch|Request), client-id=(.+)><>(byte-rate|request-time|throttle-time)
    name: kafka_server_quota_$3
    type: GAUGE
    labels: {resource: $1, clientId: $2}

  # The brokers' load. The handlers' count is idle nanoseconds per thread.
  - pattern: kafka.server<type=KafkaRequestHandlerPool, name=(\w*RequestHandlerAvgIdlePercent)><>Count
    name: kafka_server_kafkarequesthandlerpool_$1_count
    type: COUNTER
  - pattern: kafka.network<type=SocketServer, name=NetworkProcessorAvgIdlePercent><>Value
    name: kafka_network_socketserver_networkprocessoravgidlepercent
    type: GAUGE
  - pattern: kafka.network<type=RequestMetrics, name=RequestQueueTimeMs, request=(\w+)><>(50|99)thPercentile
    name: kafka_network_requestmetrics_requestqueuetimems
    type: GAUGE
    labels: {request: $1, quantile: 0.$2}

  # Bytes of each topic.
  - pattern: kafka.server<type=BrokerTopicMetrics, name=(BytesIn|BytesOut)PerSec, topic=(.+)><>Count
    name: kafka_server_brokertopicmetrics_$1_total
    type: COUNTER
    labels: {topic: $2}

  # Recovery, during which nobody is blamed.
  - pattern: kafka.server<type=ReplicaManager, name=UnderReplicatedPartitions><>Value
    name: kafka_server_replicamanager_underreplicatedpartitions
    type: GAUGE
