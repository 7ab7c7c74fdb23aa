# A trial on one machine: a broker, two tenants, Prometheus and the advisor. Nothing here asks for a login.
name: quota-advisor

services:
  exporter-jar:
    image: maven:3.9-eclipse-temurin-17
    command:
      - mvn
      - --batch-mode
      - dependency:copy
      - -Dartifact=io.prometheus.jmx:jmx_prometheus_javaagent:1.0.1
      - -Dmdep.stripVersion=true
      - -DoutputDirectory=/exporter
    volumes:
      - exporter:/exporter

  kafka:
    image: &kafka apache/kafka:4.2.1
    depends_on:
      exporter-jar: {condition: service_completed_successfully}
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_BYTES: "200000000"
      KAFKA_LOG_SEGMENT_BYTES: "100000000"
      KAFKA_OPTS: -javaagent:/exporter/jmx_prometheus_javaagent.jar=9404:/etc/jmx-exporter.yaml
    volumes:
      - kafka:/var/lib/kafka/data
      - exporter:/exporter:ro
      - ../jmx-exporter.yaml:/etc/jmx-exporter.yaml:ro
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/9092"]
      interval: 5s
      retries: 30

  # A broker measures nobody until some quota exists. With no logins, the tenants here are client ids.
  metering:
    image: *kafka
    depends_on:
      kafka: {condition: service_healthy}
    entrypoint: >-
      /opt/kafka/bin/kafka-configs.sh --bootstrap-server kafka:9092 --alter --entity-type clients --entity-default
      --add-config producer_byte_rate=100000000000,consumer_byte_rate=100000000000

  checkout: &tenant
    image: *kafka
    depends_on:
      metering: {condition: service_completed_successfully}
    entrypoint: >-
      /opt/kafka/bin/kafka-producer-perf-test.sh --bootstrap-server kafka:9092 --topic trial
      --num-records 50000000 --record-size 10000
    command: --throughput 50 --command-property client.id=checkout

  etl:
    <<: *tenant
    command: --throughput 300 --command-property client.id=etl

  prometheus:
    image: prom/prometheus:v2.53.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../alerts.yaml:/etc/prometheus/alerts.yaml:ro

  advisor:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    image: quota-advisor:0.1.0
    depends_on:
      metering: {condition: service_completed_successfully}
      prometheus: {condition: service_started}
    ports: ["127.0.0.1:9850:9850"]
    volumes:
      - advisor:/var/lib/quota-advisor
      - .:/etc/quota-advisor:ro  # the folder, since a mounted file would not follow an editor's rename
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 15m  # open windows close in steps

volumes:
  advisor:
  exporter:
  kafka:
  prometheus:
