apiVersion: 1
providers:
  - name: prevalence-monitor
    type: file
    options:
      path: /etc/grafana/dashboards # where you put dashboards/prevalence.json
