# Replace the two webhooks with your own receivers.
route:
  receiver: team
  # With two classes, one going up and the other down arrive as one notification.
  group_by: [alertname, stream]
  # Time for a misfit to arrive and inhibit the shift that it explains.
  group_wait: 30s
  routes:
    - matchers: ['severity="page"']
      receiver: pager

receivers:
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:5001/pager
  - name: team
    webhook_configs:
      - url: http://127.0.0.1:5001/team

inhibit_rules:
  # During a misfit the label-free estimates cannot be believed. The audited one still can.
  - source_matchers: ['alertname="PrevalenceMisfit"']
    target_matchers: ['alertname="PrevalenceShift"', 'method!="audited"']
    equal: [instance, stream, segment_key]
