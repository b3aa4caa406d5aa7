# Run with: promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: replicas are one page; change and misfit only inform
    interval: 1m
    input_series:
      - series: prevalence_incident_start_timestamp_seconds{instance="a", stream="s", kind="shift"}
        values: _ 60 stale
      - series: prevalence_incident_start_timestamp_seconds{instance="b", stream="s", kind="shift", segment="region=eu"}
        values: _ 60 stale
      - series: prevalence_alert{instance="a", stream="s", kind="change"}
        values: 1 0 0
      - series: prevalence_alert{instance="a", stream="s", kind="misfit"}
        values: 0 0 1
      - series: prevalence_incident_start_timestamp_seconds{instance="a", stream="s", kind="anomaly"}
        values: _ _ 120
      - series: prevalence_window_end_timestamp_seconds{instance="a", stream="s"}
        values: 1 2 3
    promql_expr_test:
      - expr: &firing count by (alertname, severity) (ALERTS{alertstate="firing", stream="s"})
        eval_time: 0m
        exp_samples: [{labels: '{alertname="PrevalenceChange", severity="info"}', value: 1}]
      - expr: *firing
        eval_time: 1m
        exp_samples: &shift [{labels: '{alertname="PrevalenceShift", severity="page"}', value: 1}]
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="PrevalenceAnomaly", severity="page"}', value: 1}
          - {labels: '{alertname="PrevalenceMisfit", severity="info"}', value: 1}

  - name: a page stays open while the monitor is away, until it says otherwise
    interval: 1m
    input_series:
      - series: prevalence_incident_start_timestamp_seconds{instance="a", stream="s", kind="shift"}
        values: 1 stale
      - series: prevalence_window_end_timestamp_seconds{instance="a", stream="s"}
        values: 1 stale _x58 2
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: *shift}
      - {expr: *firing, eval_time: 59m, exp_samples: *shift}
      - {expr: *firing, eval_time: 60m, exp_samples: []}
    alert_rule_test:
      - eval_time: 30m
        alertname: PrevalenceShift
        exp_alerts:
          - exp_labels: {severity: page, stream: s, kind: shift}
            exp_annotations:
              summary: The true class mix of s has moved from its baseline.
              description: It was firing when the monitor last reported on this stream.
              runbook: docs/runbook.md#prevalenceshift
              runbook_url: http://a/runbook#prevalenceshift

  - name: a page rounds as the status page does, and says when it has no current figure
    interval: 1m
    input_series:
      - series: prevalence_incident_start_timestamp_seconds{instance="a", stream="s", kind="shift", class="fraud", direction="up", version="v2"}
        values: 60.5 60.5
      - series: prevalence_incident_ratio{instance="a", stream="s", kind="shift", figure="estimate"}
        values: 0.10263 stale
      - series: prevalence_incident_ratio{instance="a", stream="s", kind="shift", figure="lower"}
        values: 0.000000000039 stale
      - series: prevalence_incident_ratio{instance="a", stream="s", kind="shift", figure="upper"}
        values: 0.99972 stale
      - series: prevalence_incident_ratio{instance="a", stream="s", kind="shift", figure="baseline"}
        values: 0.003149 stale
      - series: prevalence_incident_ratio{instance="a", stream="s", kind="shift", figure="then"}
        values: 0.08111 0.08111
    alert_rule_test:
      - eval_time: 0m
        alertname: PrevalenceShift
        exp_alerts:
          - exp_labels: {severity: page, stream: s, kind: shift}
            exp_annotations:
              summary: The true class mix of s has moved from its baseline.
              description: >-
                Since 1970-01-01 00:01:00 +0000 UTC. It comes from model version v2. The share of fraud
                is up, at 10.3% (0% to 99.97%), against a baseline of 0.31%.
              runbook: docs/runbook.md#prevalenceshift
              runbook_url: http://a/runbook#prevalenceshift
      - eval_time: 1m
        alertname: PrevalenceShift
        exp_alerts:
          - exp_labels: {severity: page, stream: s, kind: shift}
            exp_annotations:
              summary: The true class mix of s has moved from its baseline.
              description: >-
                Since 1970-01-01 00:01:00 +0000 UTC. It comes from model version v2. The share of fraud
                is not known now. It was up, at 8.1%, when the alert fired.
              runbook: docs/runbook.md#prevalenceshift
              runbook_url: http://a/runbook#prevalenceshift

  - name: an anomaly's page says what is unusual, and gives no share
    interval: 1m
    input_series:
      - series: prevalence_incident_start_timestamp_seconds{instance="a", stream="s", kind="anomaly", class="fraud", where="region=eu", sign="the classifier is surer than usual"}
        values: 60
      - series: prevalence_incident_ratio{instance="a", stream="s", kind="anomaly", figure="estimate"}
        values: 0.1
    alert_rule_test:
      - eval_time: 0m
        alertname: PrevalenceAnomaly
        exp_alerts:
          - exp_labels: {severity: page, stream: s, kind: anomaly}
            exp_annotations:
              summary: >-
                The scores of s have left their usual range. Look for a bad deployment, lost
                features or default scores.
              description: >-
                Since 1970-01-01 00:01:00 +0000 UTC. Seen in region=eu. The sign is that the
                classifier is surer than usual.
              runbook: docs/runbook.md#prevalenceanomaly
              runbook_url: http://a/runbook#prevalenceanomaly

  - name: a silent stream
    interval: 1m
    input_series:
      - {series: 'prevalence_silent{instance="a", stream="s"}', values: 0 1}
    alert_rule_test:
      - {eval_time: 0m, alertname: PrevalenceStreamSilent, exp_alerts: []}
      - eval_time: 1m
        alertname: PrevalenceStreamSilent
        exp_alerts:
          - exp_labels: {severity: ticket, stream: s, instance: a}
            exp_annotations:
              summary: s has had no usable record for its max_age.
              runbook: docs/runbook.md#prevalencestreamsilent
              runbook_url: http://a/runbook#prevalencestreamsilent

  - name: only a lasting, high rejection rate alerts
    interval: 1m
    input_series:
      - {series: 'prevalence_records_total{instance="a", stream="bad"}', values: 0+80x30}
      - {series: 'prevalence_rejected_records_total{instance="a", stream="bad", reason="late"}', values: 0+10x30}
      - {series: 'prevalence_rejected_records_total{instance="a", stream="bad", reason="malformed"}', values: 0+10x30}
      - {series: 'prevalence_records_total{instance="a", stream="good"}', values: 0+99x30}
      - {series: 'prevalence_rejected_records_total{instance="a", stream="good", reason="late"}', values: 0+1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: PrevalenceRecordsRejected, exp_alerts: []}
      - eval_time: 20m
        alertname: PrevalenceRecordsRejected
        exp_alerts:
          - exp_labels: {severity: ticket, stream: bad, instance: a}
            exp_annotations:
              summary: 20% of the records of bad are rejected.
              runbook: docs/runbook.md#prevalencerecordsrejected
              runbook_url: http://a/runbook#prevalencerecordsrejected

  - name: a monitor that is down for longer than a restart
    interval: 1m
    input_series:
      - {series: 'up{job="prevalence-monitor", instance="a"}', values: 1 0 1 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: PrevalenceMonitorDown, exp_alerts: []}
      - eval_time: 9m
        alertname: PrevalenceMonitorDown
        exp_alerts:
          - exp_labels: {severity: page, job: prevalence-monitor, instance: a}
            exp_annotations:
              summary: Prometheus cannot scrape prevalence-monitor, so no other alert can fire.
              description: >-
                Read its log, and start it again. A bad config, model or state file stops the start
                with a message that names the fix.
              runbook: docs/runbook.md#prevalencemonitordown
              runbook_url: http://a/runbook#prevalencemonitordown

  - name: trouble in the monitor itself, once it has lasted
    interval: 1m
    input_series:
      - {series: 'prevalence_state_writable{instance="a", stream="s"}', values: 1 0x20}
      - {series: 'prevalence_config_last_reload_successful{instance="a"}', values: 1 0x20}
      - {series: 'prevalence_audit_biased{instance="a", stream="s"}', values: 0 1x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: PrevalenceStateUnwritable, exp_alerts: []}
      - eval_time: 20m
        alertname: PrevalenceStateUnwritable
        exp_alerts:
          - exp_labels: {severity: page, stream: s, instance: a}
            exp_annotations:
              summary: s cannot store its state, so it takes no records.
              runbook: docs/runbook.md#prevalencestateunwritable
              runbook_url: http://a/runbook#prevalencestateunwritable
      - eval_time: 20m
        alertname: PrevalenceReloadFailed
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations:
              summary: The config was refused at a reload. The monitor would not start with it.
              runbook: docs/runbook.md#prevalencereloadfailed
              runbook_url: http://a/runbook#prevalencereloadfailed
      - eval_time: 20m
        alertname: PrevalenceAuditBiased
        exp_alerts:
          - exp_labels: {severity: ticket, stream: s, instance: a}
            exp_annotations:
              summary: The labels of s look biased or wrong.
              runbook: docs/runbook.md#prevalenceauditbiased
              runbook_url: http://a/runbook#prevalenceauditbiased

  - name: one replica down is a ticket, and all of them down is a page
    interval: 1m
    input_series:
      - {series: 'up{job="prevalence-monitor", instance="a"}', values: 1x10 0x10}
      - {series: 'up{job="prevalence-monitor", instance="b"}', values: 1 0x20}
      - {series: 'prevalence_records_total{job="prevalence-monitor", instance="a", stream="s"}', values: 1x10 stale}
      - {series: 'prevalence_records_total{job="prevalence-monitor", instance="b", stream="s"}', values: 1 stale}
    promql_expr_test:
      - expr: &all count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples: [{labels: '{alertname="PrevalenceReplicaDown", severity="ticket"}', value: 1}]
      - expr: *all
        eval_time: 19m
        exp_samples: [{labels: '{alertname="PrevalenceMonitorDown", severity="page"}', value: 2}]

  - name: a monitor with streams of its own is no replica
    interval: 1m
    input_series:
      - {series: 'up{job="prevalence-monitor", instance="a"}', values: 1x90}
      - {series: 'up{job="prevalence-monitor", instance="b"}', values: 1 0x90}
      - {series: 'prevalence_records_total{job="prevalence-monitor", instance="a", stream="s"}', values: 1x90}
      - {series: 'prevalence_records_total{job="prevalence-monitor", instance="b", stream="t"}', values: 1 stale}
    promql_expr_test:
      - expr: *all
        eval_time: 80m
        exp_samples: [{labels: '{alertname="PrevalenceMonitorDown", severity="page"}', value: 1}]

  - name: a team's label is on its alerts, and a broken config resolves no page
    interval: 1m
    input_series:
      - series: prevalence_incident_start_timestamp_seconds{instance="a", pod="a", stream="s", kind="shift", class="spam", team="x"}
        values: 1 stale
      - series: prevalence_incident_start_timestamp_seconds{instance="b", pod="b", stream="s", kind="shift", class="ham", team="x"}
        values: 1 stale
      - {series: 'prevalence_build_info{instance="a"}', values: 1x5}
      - {series: 'prevalence_stream_broken{instance="a", stream="s", file="x.yml", team="x"}', values: _ 1x5}
      - {series: 'prevalence_build_info{instance="b"}', values: 1x5}
    promql_expr_test:
      - expr: &teams count by (alertname, team) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples: [{labels: '{alertname="PrevalenceShift", team="x"}', value: 1}]
      - expr: *teams
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="PrevalenceShift", team="x"}', value: 1}
          - {labels: '{alertname="PrevalenceStreamBroken", team="x"}', value: 1}

  - name: a sender that waits for its model, and what it then loses
    interval: 1m
    input_series:
      - {series: 'up{job="prevalence-monitor", instance="a"}', values: 1x40}
      - {series: 'prevalence_refused_posts_total{instance="a", stream="s", code="424", team="x"}', values: 0+60x10 600x30}
      - {series: 'prevalence_rejected_records_total{instance="a", stream="s", reason="late", team="x"}', values: 0x10 500x30}
      - {series: 'prevalence_rejected_records_total{instance="a", stream="t", reason="late", team="y"}', values: 0x10 500x30}
      - {series: 'prevalence_rejected_records_total{instance="a", stream="t", reason="dropped", team="y"}', values: 0x30 1x10}
    promql_expr_test:
      - {expr: *teams, eval_time: 3m, exp_samples: []}
      - expr: *teams
        eval_time: 8m
        exp_samples: [{labels: '{alertname="PrevalencePostsRefused", team="x"}', value: 1}]
      - expr: *teams
        eval_time: 15m
        exp_samples: [{labels: '{alertname="PrevalenceRecordsLost", team="x"}', value: 1}]
      - expr: *teams
        eval_time: 35m
        exp_samples: [{labels: '{alertname="PrevalenceRecordsLost", team="y"}', value: 1}]
