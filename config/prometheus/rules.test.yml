# Run with: promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: shift and misfit page, and change only informs
    interval: 1m
    input_series:
      - series: prevalence_alert{stream="s", kind="shift", method="wmm", class="spam", direction="up"}
        values: 0 1 0
      - series: prevalence_alert{stream="s", kind="change", method="wmm", class="spam", direction="up"}
        values: 1 0 0
      - series: prevalence_segment_alert{stream="s", kind="misfit", method="wmm", region="eu", segment_key="region=eu"}
        values: 0 0 1
    alert_rule_test:
      - {eval_time: 0m, alertname: PrevalenceShift, exp_alerts: []}
      - eval_time: 1m
        alertname: PrevalenceShift
        exp_alerts:
          - exp_labels: {severity: page, stream: s, kind: shift, method: wmm, class: spam, direction: up}
            exp_annotations:
              summary: The true share of spam in s is up from its baseline by more than the tolerance.
              runbook: docs/runbook.md#prevalenceshift
      - {eval_time: 2m, alertname: PrevalenceShift, exp_alerts: []}
      - eval_time: 0m
        alertname: PrevalenceChange
        exp_alerts:
          - exp_labels: {severity: info, stream: s, kind: change, method: wmm, class: spam, direction: up}
            exp_annotations:
              summary: The share of spam in s has just moved up.
              runbook: docs/runbook.md#prevalencechange
      - eval_time: 2m
        alertname: PrevalenceMisfit
        exp_alerts:
          - exp_labels: {severity: page, stream: s, kind: misfit, method: wmm, region: eu, segment_key: region=eu}
            exp_annotations:
              summary: No class mix explains the scores of s (region=eu). The model or its input has changed.
              runbook: docs/runbook.md#prevalencemisfit

  - name: a silent stream
    interval: 1m
    input_series:
      - {series: 'prevalence_silent{stream="s"}', values: 0 1}
    alert_rule_test:
      - {eval_time: 0m, alertname: PrevalenceStreamSilent, exp_alerts: []}
      - eval_time: 1m
        alertname: PrevalenceStreamSilent
        exp_alerts:
          - exp_labels: {severity: ticket, stream: s}
            exp_annotations:
              summary: s has had no usable record for its max_age.
              runbook: docs/runbook.md#prevalencestreamsilent

  - name: only a lasting, high rejection rate alerts
    interval: 1m
    input_series:
      - {series: 'prevalence_records_total{stream="bad"}', values: 0+80x30}
      - {series: 'prevalence_rejected_records_total{stream="bad", reason="late"}', values: 0+10x30}
      - {series: 'prevalence_rejected_records_total{stream="bad", reason="malformed"}', values: 0+10x30}
      - {series: 'prevalence_records_total{stream="good"}', values: 0+99x30}
      - {series: 'prevalence_rejected_records_total{stream="good", reason="late"}', values: 0+1x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: PrevalenceRecordsRejected, exp_alerts: []}
      - eval_time: 20m
        alertname: PrevalenceRecordsRejected
        exp_alerts:
          - exp_labels: {severity: ticket, stream: bad}
            exp_annotations:
              summary: 20% of the records of bad are rejected.
              runbook: docs/runbook.md#prevalencerecordsrejected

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
              runbook: docs/runbook.md#prevalencemonitordown

  - name: trouble in the monitor itself, once it has lasted
    interval: 1m
    input_series:
      - {series: 'prevalence_state_writable{stream="s"}', values: 1 0x20}
      - {series: prevalence_config_last_reload_successful, values: 1 0x20}
      - {series: 'prevalence_audit_biased{stream="s"}', values: 0 1x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: PrevalenceStateUnwritable, exp_alerts: []}
      - eval_time: 20m
        alertname: PrevalenceStateUnwritable
        exp_alerts:
          - exp_labels: {severity: page, stream: s}
            exp_annotations:
              summary: s cannot store its state, so it takes no records.
              runbook: docs/runbook.md#prevalencestateunwritable
      - eval_time: 20m
        alertname: PrevalenceReloadFailed
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations:
              summary: The config was refused at a reload. The monitor would not start with it.
              runbook: docs/runbook.md#prevalencereloadfailed
      - eval_time: 20m
        alertname: PrevalenceAuditBiased
        exp_alerts:
          - exp_labels: {severity: ticket, stream: s}
            exp_annotations:
              summary: The labelled records of s do not look like a random sample.
              runbook: docs/runbook.md#prevalenceauditbiased
