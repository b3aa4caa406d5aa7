# prevalence-monitor fit reference.csv -o config/docker/monitor/default.model
# docker compose -f config/docker/compose.yml up --build
#
# Every port is published on loopback alone. Grafana's first login is admin, admin.
services:
  monitor:
    build: {context: ../.., dockerfile: config/docker/Dockerfile}
    image: prevalence-monitor
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    tmpfs: [/tmp]
    ports: ["127.0.0.1:9931:9931"]
    volumes:
      - ./monitor:/etc/prevalence-monitor:ro
      - monitor:/var/lib/prevalence-monitor

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/config/docker/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/config/docker/prometheus.yml:ro
      - ../prometheus:/config/prometheus:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../prometheus/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro

  grafana:
    image: grafana/grafana:11.6.0
    restart: unless-stopped
    environment:
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/prevalence.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  monitor:
  prometheus:
  grafana:
