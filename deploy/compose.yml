# The whole stack on one host. docs/monitoring.md says how to start it.
name: dpops

x-dpops: &dpops
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      DPOPS_UID: ${DPOPS_UID:-1000}
  init: true
  restart: unless-stopped

x-airflow: &airflow
  <<: *dpops
  environment:
    DPOPS_PROJECT: /project/dpops.toml
    DPOPS_LEDGER: &ledger sqlite:////ledger/ledger.db?witness=/witness
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?}@postgres/airflow
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?}
    AIRFLOW__API__BASE_URL: http://127.0.0.1:8080
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow:8080/execution/
    AIRFLOW__CORE__PARALLELISM: "2"
    # Airflow draws a password for each at its first start.
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: engineer:admin,officer:user
  volumes:
    - airflow:/airflow
    - ledger:/ledger
    - witness:/witness
    - ${DPOPS_PROJECT_FOLDER:?}:/project
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=airflow]
      interval: 5s
      retries: 20

  migrate:
    <<: *airflow
    command: airflow db migrate
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  airflow:
    <<: *airflow
    command: airflow api-server
    ports: ["127.0.0.1:8080:8080"]

  # Logs are on the shared volume, so neither of these serves its own.
  scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs

  triggerer:
    <<: *airflow
    command: airflow triggerer --skip-serve-logs

  dag-processor:
    <<: *airflow
    command: airflow dag-processor

  dpops:
    <<: *dpops
    command: dpops serve --host 0.0.0.0 --port 9464
    environment:
      DPOPS_LEDGER: *ledger
      DPOPS_TOKEN: ${DPOPS_TOKEN:?}
    ports: ["127.0.0.1:9464:9464"]
    # Two files and not the folder, so that this container cannot read the data.
    volumes:
      - ledger:/ledger
      - witness:/witness
      - type: bind
        source: ${DPOPS_PROJECT_FOLDER:?}/dpops.toml
        target: /project/dpops.toml
        read_only: true
      - type: bind
        source: ${DPOPS_PROJECT_FOLDER:?}/dpops.lock
        target: /project/dpops.lock
        read_only: true

  prometheus:
    image: prom/prometheus:v2.53.4
    restart: unless-stopped
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=2y
    secrets: [dpops_token]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]

  grafana:
    image: grafana/grafana:11.6.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/dpops.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

secrets:
  dpops_token:
    environment: DPOPS_TOKEN

volumes:
  airflow:
  alertmanager:
  grafana:
  ledger:
  postgres:
  prometheus:
  # Never restored with `ledger`: the witness remembers what was spent after the backup.
  witness:
