# Alerting rules for prevalence-monitor. The monitor has already allowed for noise, so its own
# alerts need no `for`. docs/runbook.md says what to do about each.
#
# A segment's alerts carry its fields as labels, and `segment_key` to tell them apart.
groups:
  - name: prevalence-monitor
    rules:
      - alert: PrevalenceShift
        expr: prevalence_alert{kind="shift"} == 1 or prevalence_segment_alert{kind="shift"} == 1
        labels:
          severity: page
        annotations:
          summary: >-
            The true share of {{ $labels.class }} in {{ $labels.stream }}{{ with $labels.segment_key }} ({{ . }}){{ end }}
            is {{ $labels.direction }} from its baseline by more than the tolerance.
          runbook: docs/runbook.md#prevalenceshift

      - alert: PrevalenceChange
        expr: prevalence_alert{kind="change"} == 1 or prevalence_segment_alert{kind="change"} == 1
        labels:
          severity: info
        annotations:
          summary: >-
            The share of {{ $labels.class }} in {{ $labels.stream }}{{ with $labels.segment_key }} ({{ . }}){{ end }}
            has just moved {{ $labels.direction }}.
          runbook: docs/runbook.md#prevalencechange

      - alert: PrevalenceMisfit
        expr: prevalence_alert{kind="misfit"} == 1 or prevalence_segment_alert{kind="misfit"} == 1
        labels:
          severity: page
        annotations:
          summary: >-
            No class mix explains the scores of {{ $labels.stream }}{{ with $labels.segment_key }} ({{ . }}){{ end }}.
            The model or its input has changed.
          runbook: docs/runbook.md#prevalencemisfit

      - alert: PrevalenceStreamSilent
        expr: prevalence_silent == 1
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.stream }} has had no usable record for its max_age."
          runbook: docs/runbook.md#prevalencestreamsilent

      - alert: PrevalenceRecordsRejected
        expr: |
          sum without (reason) (rate(prevalence_rejected_records_total[10m]))
            / (sum without (reason) (rate(prevalence_rejected_records_total[10m]))
               + rate(prevalence_records_total[10m]))
          > 0.05
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $value | humanizePercentage }} of the records of {{ $labels.stream }} are rejected."
          runbook: docs/runbook.md#prevalencerecordsrejected

      - alert: PrevalenceMonitorDown
        expr: up{job="prevalence-monitor"} == 0 or absent(up{job="prevalence-monitor"})
        for: 5m
        labels:
          severity: page
        annotations:
          summary: Prometheus cannot scrape prevalence-monitor, so no other alert can fire.
          runbook: docs/runbook.md#prevalencemonitordown

      - alert: PrevalenceStateUnwritable
        expr: prevalence_state_writable == 0
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.stream }} cannot store its state, so it takes no records."
          runbook: docs/runbook.md#prevalencestateunwritable

      - alert: PrevalenceReloadFailed
        expr: prevalence_config_last_reload_successful == 0
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: The config was refused at a reload. The monitor would not start with it.
          runbook: docs/runbook.md#prevalencereloadfailed

      - alert: PrevalenceAuditBiased
        expr: prevalence_audit_biased == 1
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: The labelled records of {{ $labels.stream }} do not look like a random sample.
          runbook: docs/runbook.md#prevalenceauditbiased
