# A broker, a ClickHouse server and an aggregator on one machine. docs/install.md has the steps.
# NATS uses the host's network, so it listens just where its configuration says: by default on loopback.
name: stallscope

x-stallscope: &stallscope
  build:
    context: ../..
    dockerfile: deploy/containers/Dockerfile
  network_mode: host
  user: stallscope
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    STALLSCOPE_STORE: http://127.0.0.1:8123/stallscope
    STALLSCOPE_STORE_USER: stallscope
    STALLSCOPE_STORE_PASSWORD: ${CLICKHOUSE_PASSWORD:?put it in .env}

services:
  nats:
    image: nats:2.10
    command: [-c, /etc/nats/nats-server.conf]
    network_mode: host
    restart: unless-stopped
    volumes:
      - ./nats:/etc/nats:ro
      - nats:/var/lib/nats

  clickhouse:
    image: clickhouse/clickhouse-server:${CLICKHOUSE_VERSION:-latest}
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: stallscope
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?put it in .env}
      CLICKHOUSE_DEFAULT_ACCESS_MANAGEMENT: "1"
    ports: ["127.0.0.1:8123:8123"]
    ulimits:
      nofile: 262144
    volumes:
      - clickhouse:/var/lib/clickhouse
    healthcheck:
      # By its own name, since it listens on loopback alone while it sets itself up.
      test: [CMD-SHELL, "wget -q --spider http://$$(hostname):8123/ping"]
      interval: 5s
      retries: 60

  migrate:
    <<: *stallscope
    command: [migrate]
    depends_on:
      clickhouse:
        condition: service_healthy

  aggregator:
    <<: *stallscope
    command: [aggregate, --nats, "${NATS_URL:-nats://127.0.0.1:4222}", --metrics, "9472"]
    env_file: ./nats/aggregator.env
    restart: unless-stopped
    depends_on:
      migrate:
        condition: service_completed_successfully

volumes:
  nats:
  clickhouse:
