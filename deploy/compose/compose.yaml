# One machine, with every port on loopback. Run ./make-secrets first.
name: phaseline

x-phaseline: &phaseline
  image: phaseline:0.1.0
  pull_policy: never
  environment:
    PHASELINE_KAFKA: kafka:19092
    PHASELINE_CLICKHOUSE: http://clickhouse:8123
    PHASELINE_CLICKHOUSE_USERNAME: phaseline
    PHASELINE_CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it in .env}
    PHASELINE_READ_TOKEN: ${READ_TOKEN:?set it in .env}
    PHASELINE_WRITE_TOKEN: ${WRITE_TOKEN:?set it in .env}
    PHASELINE_SQL_TOKEN: ${SQL_TOKEN:?set it in .env}
    PHASELINE_OPERATOR_TOKEN: ${OPERATOR_TOKEN:?set it in .env}
    PHASELINE_OPEN_ROUTES: probes,metrics
  depends_on:
    kafka: {condition: service_healthy}
    clickhouse: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8700/readyz')"]
    interval: 10s
    timeout: 5s
    start_period: 10m
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 1m
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.1.2
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: STACK://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: STACK://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: STACK:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # One broker has no replica to fall back on, so it syncs every write.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 30s
      timeout: 20s
      start_period: 3m
    restart: unless-stopped

  clickhouse:
    image: &clickhouse clickhouse/clickhouse-server:26.11
    environment:
      CLICKHOUSE_USER: phaseline
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it in .env}
      ANALYST_PASSWORD_SHA256: ${ANALYST_PASSWORD_SHA256:?set it in .env}
    ports: ["127.0.0.1:8123:8123"]
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ../clickhouse/analyst.xml:/etc/clickhouse-server/users.d/analyst.xml:ro
    ulimits: {nofile: 262144}
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]
      interval: 10s
      timeout: 5s
      start_period: 3m
    restart: unless-stopped

  worker:
    <<: *phaseline
    command: [worker]
    deploy: {replicas: 2}

  api:
    <<: *phaseline
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [api]
    ports: ["127.0.0.1:8700:8700"]

  # Starts only with --profile notify, and needs NOTIFY in .env.
  notifier:
    <<: *phaseline
    profiles: [notify]
    command: [notify]
    environment:
      PHASELINE_URL: http://api:8700
      PHASELINE_TOKEN: ${READ_TOKEN:?set it in .env}
      PHASELINE_NOTIFY: ${NOTIFY:-}
      PHASELINE_PUBLIC_URL: ${PUBLIC_URL:-http://127.0.0.1:8700}
    depends_on:
      api: {condition: service_started}
    healthcheck: {disable: true}
    volumes: ["notifier:/var/lib/phaseline"]

  # Runs once at each start, when Phaseline has made its views.
  analyst-views:
    image: *clickhouse
    entrypoint: [clickhouse-client, --host, clickhouse, --queries-file, /analyst.sql]
    environment:
      CLICKHOUSE_USER: phaseline
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it in .env}
    volumes: ["../clickhouse/analyst.sql:/analyst.sql:ro"]
    depends_on:
      api: {condition: service_healthy}

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource
      ANALYST_PASSWORD: ${ANALYST_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on:
      analyst-views: {condition: service_completed_successfully}
    restart: unless-stopped

volumes:
  kafka:
  clickhouse:
  grafana:
  notifier:
