services:
  demur:
    build: .
    # The port is published on 127.0.0.1 alone. Set DEMUR_API_KEYS before you widen that.
    command: [serve, --no-auth]
    environment: [DEMUR_API_KEYS]
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["./models:/models:ro"]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.15.0
    ports: ["127.0.0.1:9090:9090"]
    environment: [DEMUR_API_KEYS]
    # Prometheus reads credentials from a file only. A Compose secret fails if its variable is unset.
    entrypoint:
      - sh
      - -c
      - |
        printenv DEMUR_API_KEYS > /dev/shm/demur-api-keys
        exec prometheus "$$@"
      - prometheus
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:13.2.3
    ports: ["127.0.0.1:3000:3000"]
    # Checked here, because a required variable would also stop `docker compose up demur`.
    entrypoint:
      - sh
      - -c
      - |
        case "$$(printenv GF_SECURITY_ADMIN_PASSWORD | tr -d '[:space:]')" in
          "" | admin)
            echo "GRAFANA_PASSWORD is empty or 'admin'. Set it to a password for Grafana." >&2
            exit 1 ;;
        esac
        exec /run.sh
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/drift.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./deploy/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/providers:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

  # docker compose --profile replay up: normal rows, a unit mistake, and normal rows again.
  replay:
    profiles: [replay]
    build: .
    depends_on:
      demur: {condition: service_healthy}
    environment: [DEMUR_URL=http://demur:8000, DEMUR_API_KEY]
    volumes: ["./deploy/replay:/replay:ro"]
    entrypoint: [sh, /replay/drill.sh]
    healthcheck: {disable: true}
    read_only: true
    cap_drop: [ALL]
    init: true

volumes:
  prometheus:
  grafana:
