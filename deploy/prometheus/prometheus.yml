global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: demur
    # /metrics names columns and targets only to a scraper with a key.
    # docker-compose.yml writes this file, which is empty if DEMUR_API_KEYS is unset.
    basic_auth:
      username: prometheus
      password_file: /dev/shm/demur-api-keys
    static_configs:
      - targets: ["demur:8000"]
