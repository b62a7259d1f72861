# Redpanda, ClickHouse, the gateway, ingest, the console, Prometheus and Grafana on one machine. See docs/deployment.md.

x-saltline: &saltline
  image: saltline
  build: ..
  restart: unless-stopped
  stop_grace_period: 45s
  read_only: true
  cap_drop: [ALL]
  depends_on:
    redpanda: {condition: service_healthy}
    clickhouse: {condition: service_healthy}

x-kafka: &kafka
  SALTLINE_KAFKA_BROKERS: redpanda:9092
  SALTLINE_KAFKA_SASL_MECHANISM: scram-sha-256
  SALTLINE_KAFKA_SASL_USER: saltline
  SALTLINE_KAFKA_SASL_PASSWORD: ${KAFKA_PASSWORD:?set it to letters and digits}

x-clickhouse: &clickhouse
  SALTLINE_CLICKHOUSE_DSN: clickhouse://saltline@clickhouse:9000
  SALTLINE_CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it to letters and digits}

services:
  redpanda:
    image: docker.redpanda.com/redpandadata/redpanda:v26.2.7
    restart: unless-stopped
    command:
      - redpanda
      - start
      - --kafka-addr=internal://0.0.0.0:9092,external://0.0.0.0:19092
      - --advertise-kafka-addr=internal://redpanda:9092,external://127.0.0.1:19092
      - --smp=1
      - --memory=1G
      # dev-container shares the machine, but would acknowledge writes before they are on disk.
      - --mode=dev-container
      - --unsafe-bypass-fsync=false
      # rpk takes --set and its value only as two arguments. It would hand --set=... on to the broker, which exits.
      - --set
      - redpanda.write_caching_default=false
      - --set
      - redpanda.auto_create_topics_enabled=false
      - --set
      - redpanda.enable_sasl=true
      - --set
      - redpanda.superusers=["saltline"]
    environment:
      # Read only when the volume is new.
      RP_BOOTSTRAP_USER: saltline:${KAFKA_PASSWORD:?set it to letters and digits}
    ports: ["127.0.0.1:19092:19092"]
    volumes: ["redpanda:/var/lib/redpanda/data"]
    healthcheck:
      test: ["CMD-SHELL", "rpk cluster health | grep -Eq 'Healthy:.+true'"]
      interval: 5s
      retries: 30

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: saltline
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it to letters and digits}
      # Lets that user create others and GRANT to them.
      CLICKHOUSE_DEFAULT_ACCESS_MANAGEMENT: "1"
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:8123:8123"]
    volumes: ["clickhouse:/var/lib/clickhouse"]
    ulimits:
      nofile: {soft: 262144, hard: 262144}
    healthcheck:
      # By its name on the network, since the image's set-up server listens on loopback.
      test: ["CMD", "wget", "--quiet", "--spider", "http://clickhouse:8123/ping"]
      interval: 5s
      retries: 30

  gateway:
    <<: *saltline
    command: [producer, serve]
    environment:
      <<: *kafka
      SALTLINE_GATEWAY_LISTEN: 0.0.0.0:8080
      SALTLINE_MQTT_LISTEN: 0.0.0.0:1883
      # The metrics name the hottest devices. Before publishing 8080 beyond loopback, give Prometheus a read token instead.
      SALTLINE_GATEWAY_PUBLIC_METRICS: "true"
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:1883:1883"]

  ingest:
    <<: *saltline
    command: [ingest, run]
    environment:
      <<: [*kafka, *clickhouse]
      SALTLINE_INGEST_LISTEN: 0.0.0.0:8081

  console:
    <<: *saltline
    command: [saltline, console]
    environment:
      <<: [*kafka, *clickhouse]
      SALTLINE_CONSOLE_LISTEN: 0.0.0.0:8090
    ports: ["127.0.0.1:8090:8090"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.0.2
    restart: unless-stopped
    depends_on: [prometheus]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to letters and digits}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/saltline.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  redpanda:
  clickhouse:
  prometheus:
  grafana:
