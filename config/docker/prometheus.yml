global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [../prometheus/rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: prevalence-monitor
    static_configs:
      - targets: ["monitor:9931"]
