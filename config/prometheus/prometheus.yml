# Scrapes a monitor on this machine. Keep the job's name: PrevalenceMonitorDown looks for it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: prevalence-monitor
    static_configs:
      - targets: ["127.0.0.1:9931"]
