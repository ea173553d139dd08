global:
  scrape_interval: 1m
  evaluation_interval: 1m

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: dpops
    authorization:
      credentials_file: /run/secrets/dpops_token
    static_configs:
      - targets: ["dpops:9464"]
