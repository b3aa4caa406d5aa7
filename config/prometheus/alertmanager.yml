# Replace the two webhooks with your own receivers.
route:
  receiver: team
  # A fault can raise both an anomaly and a shift. They arrive as one notification.
  group_by: [job, namespace, stream]
  group_wait: 30s
  routes:
    # The plain rules say `page`, and those for Kubernetes `critical`.
    - matchers: ['severity=~"page|critical"']
      receiver: pager

receivers:
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:5001/pager
  - name: team
    webhook_configs:
      - url: http://127.0.0.1:5001/team
