# Generated from ../prometheus/rules.yml by tools/generate.py.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: prevalence-monitor
  labels: {release: kube-prometheus-stack} # the name of that chart's Helm release
spec:
  groups:
    - name: prevalence-monitor
      rules:
        # When each monitor last said that a stream has an incident. That is kept, for up to a week,
        # until some monitor has a window for the stream, or this one answers without the stream.
        # So a missed scrape, a restart, a broken config or a dead monitor resolves nothing.
        # The stream's `metric_labels` stay. Add here any label in which your replicas differ.
        - record: instance_stream_kind:prevalence_alert:last_firing
          expr: |
            time() * group without (
              class, direction, segment, where, version, sign,
              service, pod, container, endpoint, node, replica
            ) (
              prevalence_incident_start_timestamp_seconds
            )
            or (
              instance_stream_kind:prevalence_alert:last_firing > time() - 7 * 86400
              unless on (job, namespace, stream) prevalence_window_end_timestamp_seconds
              unless (
                instance_stream_kind:prevalence_alert:last_firing
                and on (job, instance) prevalence_build_info
                unless on (job, instance, stream) prevalence_records_total
                unless on (job, instance, stream) prevalence_stream_broken
                unless on (job, instance) prevalence_stream_broken{stream=""}
              )
            )

        # The streams of each monitor. While it is down, those that it had.
        - record: instance_stream:prevalence_records_total:last_seen
          expr: |
            group by (job, namespace, instance, stream) (prevalence_records_total)
            or (instance_stream:prevalence_records_total:last_seen and on (job, instance) up == 0)

        # One alert for a stream, however many classes, segments and replicas have it.
        - alert: PrevalenceShift
          expr: group without (instance) (instance_stream_kind:prevalence_alert:last_firing{kind="shift"})
          labels:
            severity: critical
          annotations:
            summary: The true class mix of {{ $labels.stream }} has moved from its baseline.
            description: &incident >-
              {{- $of := printf "{job=%q, namespace=%q, stream=%q, kind=%q" $labels.job $labels.namespace $labels.stream $labels.kind -}}
              {{- range printf "bottomk(1, prevalence_incident_start_timestamp_seconds%s})" $of | query -}}
              {{- $ratio := printf "prevalence_incident_ratio%s, instance=%q, figure=%%[1]q}" $of .Labels.instance -}}
              {{- $figure := printf "round(%[1]s >= 0.01 <= 0.99, 0.001) or round(%[1]s >= 0.001 <= 0.999, 0.0001) or round(%[1]s >= 0.0001 <= 0.9999, 0.00001) or round(%[1]s, 0.000001)" $ratio -}}
              Since {{ humanizeTimestamp .Value | reReplaceAll `\.\d+` "" }}.{{ with .Labels.where }} Seen in {{ . }}.{{ end }}
              {{- with .Labels.version }} It comes from model version {{ . }}.{{ end }}
              {{- with .Labels.sign }} The sign is that {{ . }}.{{ end }}
              {{- if .Labels.direction }}
              The share of {{ .Labels.class }}{{ with .Labels.segment }} in {{ . }}{{ end }} is
              {{- $direction := .Labels.direction -}}
              {{- range printf $figure "estimate" | query }} {{ $direction }}, at {{ humanizePercentage .Value }}
              {{- else }} not known now
              {{- range printf $figure "then" | query }}. It was {{ $direction }}, at {{ humanizePercentage .Value }}, when the alert fired{{ end }}
              {{- end }}
              {{- range printf $figure "lower" | query }} ({{ humanizePercentage .Value }}{{ end }}
              {{- range printf $figure "upper" | query }} to {{ humanizePercentage .Value }}){{ end }}
              {{- range printf $figure "baseline" | query }}, against a baseline of {{ humanizePercentage .Value }}{{ end }}.
              {{- end }}
              {{- else -}}
              It was firing when the monitor last reported on this stream.
              {{- end -}}
            runbook: docs/runbook.md#prevalenceshift
            runbook_url: >-
              http://{{ range printf "topk(1, instance_stream_kind:prevalence_alert:last_firing{job=%q, namespace=%q, stream=%q, kind=%q})" $labels.job $labels.namespace $labels.stream $labels.kind | query }}{{ .Labels.instance }}{{ else }}127.0.0.1:9931{{ end }}/runbook#prevalenceshift

        - alert: PrevalenceAnomaly
          expr: group without (instance) (instance_stream_kind:prevalence_alert:last_firing{kind="anomaly"})
          labels:
            severity: critical
          annotations:
            summary: >-
              The scores of {{ $labels.stream }} have left their usual range. Look for a bad
              deployment, lost features or default scores.
            description: *incident
            runbook: docs/runbook.md#prevalenceanomaly
            runbook_url: >-
              http://{{ range printf "topk(1, instance_stream_kind:prevalence_alert:last_firing{job=%q, namespace=%q, stream=%q, kind=%q})" $labels.job $labels.namespace $labels.stream $labels.kind | query }}{{ .Labels.instance }}{{ else }}127.0.0.1:9931{{ end }}/runbook#prevalenceanomaly

        # These two only inform. A segment's carry its fields as labels, and `segment_key`.
        - alert: PrevalenceChange
          expr: prevalence_alert{kind="change"} == 1 or prevalence_segment_alert{kind="change"} == 1
          labels:
            severity: info
          annotations:
            summary: >-
              The share of {{ $labels.class }} in {{ $labels.stream }}{{ with $labels.segment_key }} ({{ . }}){{ end }}
              has just moved {{ $labels.direction }}.
            runbook: docs/runbook.md#prevalencechange
            runbook_url: >-
              http://{{ $labels.instance }}/runbook#prevalencechange

        - alert: PrevalenceMisfit
          expr: prevalence_alert{kind="misfit"} == 1 or prevalence_segment_alert{kind="misfit"} == 1
          labels:
            severity: info
          annotations:
            summary: >-
              No class mix explains the scores of {{ $labels.stream }}{{ with $labels.segment_key }} ({{ . }}){{ end }}.
              They have drifted from the reference.
            runbook: docs/runbook.md#prevalencemisfit
            runbook_url: >-
              http://{{ $labels.instance }}/runbook#prevalencemisfit

        - alert: PrevalenceStreamSilent
          expr: prevalence_silent == 1
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.stream }} has had no usable record for its max_age."
            runbook: docs/runbook.md#prevalencestreamsilent
            runbook_url: >-
              http://{{ $labels.instance }}/runbook#prevalencestreamsilent

        - alert: PrevalenceStreamStalled
          expr: prevalence_stalled == 1
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.stream }} takes records, but closes no window."
            runbook: docs/runbook.md#prevalencestreamstalled
            runbook_url: >-
              http://{{ $labels.instance }}/runbook#prevalencestreamstalled

        - alert: PrevalenceRecordsRejected
          expr: |
            sum without (reason) (rate(prevalence_rejected_records_total[10m]))
              / (sum without (reason) (rate(prevalence_rejected_records_total[10m]))
                 + rate(prevalence_records_total[10m]))
            > 0.05
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "{{ $value | humanizePercentage }} of the records of {{ $labels.stream }} are rejected."
            runbook: docs/runbook.md#prevalencerecordsrejected
            runbook_url: >-
              http://{{ $labels.instance }}/runbook#prevalencerecordsrejected

        # The second part is for tallies that waited for their model until their windows had closed.
        - alert: PrevalenceRecordsLost
          expr: |
            sum without (reason) (
              increase(prevalence_rejected_records_total{reason="dropped"}[15m]) > 0
              or (
                increase(prevalence_rejected_records_total{reason="late"}[15m]) > 0
                and on (job, instance, stream) increase(prevalence_refused_posts_total{code="424"}[20m]) > 0
              )
            )
          labels:
            severity: warning
          annotations:
            summary: "Records of {{ $labels.stream }} have been lost on their way to its windows."
            runbook: docs/runbook.md#prevalencerecordslost
            runbook_url: >-
              http://{{ $labels.instance }}/runbook#prevalencerecordslost

        - alert: PrevalencePostsRefused
          expr: sum without (code) (rate(prevalence_refused_posts_total{code=~"409|424"}[2m])) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: "A sender's model or settings are not those of {{ $labels.stream }}."
            runbook: docs/runbook.md#prevalencepostsrefused
            runbook_url: >-
              http://{{ $labels.instance }}/runbook#prevalencepostsrefused

        - alert: PrevalenceStreamBroken
          expr: prevalence_stream_broken == 1
          labels:
            severity: warning
          annotations:
            summary: >-
              {{ with $labels.stream }}The config, model or state of {{ . }} is broken. It is in
              {{ $labels.file }}.{{ else }}{{ $labels.file }} cannot be read.{{ end }}
            runbook: docs/runbook.md#prevalencestreambroken
            runbook_url: >-
              http://{{ $labels.instance }}/runbook#prevalencestreambroken

        - alert: PrevalenceReplicaDown
          expr: |
            up{job="prevalence-monitor"} == 0
            and on (job, namespace) up == 1
            unless on (job, instance) (
              instance_stream:prevalence_records_total:last_seen
              unless on (job, namespace, stream) prevalence_records_total
            )
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: Prometheus cannot scrape {{ $labels.instance }}. Another replica has its streams.
            runbook: docs/runbook.md#prevalencereplicadown
            runbook_url: >-
              http://{{ with query "topk(1, prevalence_build_info)" }}{{ first . | label "instance" }}{{ else }}{{ $labels.instance }}{{ end }}/runbook#prevalencereplicadown

        # All are down, or one is whose streams no other has.
        - alert: PrevalenceMonitorDown
          expr: |
            (up{job="prevalence-monitor"} == 0 unless on (job, namespace) up == 1)
            or (
              up{job="prevalence-monitor"} == 0
              and on (job, instance) (
                instance_stream:prevalence_records_total:last_seen
                unless on (job, namespace, stream) prevalence_records_total
              )
            )
            or absent(up{job="prevalence-monitor"})
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: Prometheus cannot scrape prevalence-monitor, so no other alert can fire.
            description: >-
              Read its log, and start it again. A bad config, model or state file stops the start with
              a message that names the fix.
            runbook: docs/runbook.md#prevalencemonitordown
            runbook_url: >-
              http://{{ with query "topk(1, prevalence_build_info)" }}{{ first . | label "instance" }}{{ else }}{{ or $labels.instance "127.0.0.1:9931" }}{{ end }}/runbook#prevalencemonitordown

        - alert: PrevalenceStateUnwritable
          expr: prevalence_state_writable == 0
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: "{{ $labels.stream }} cannot store its state, so it takes no records."
            runbook: docs/runbook.md#prevalencestateunwritable
            runbook_url: >-
              http://{{ $labels.instance }}/runbook#prevalencestateunwritable

        - alert: PrevalenceSinkUnwritable
          expr: prevalence_sink_writable == 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: "The results of {{ $labels.stream }} do not reach their database."
            runbook: docs/runbook.md#prevalencesinkunwritable
            runbook_url: >-
              http://{{ $labels.instance }}/runbook#prevalencesinkunwritable

        - alert: PrevalenceReloadFailed
          expr: prevalence_config_last_reload_successful == 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The config was refused at a reload. The monitor would not start with it.
            runbook: docs/runbook.md#prevalencereloadfailed
            runbook_url: >-
              http://{{ $labels.instance }}/runbook#prevalencereloadfailed

        - alert: PrevalenceAuditBiased
          expr: prevalence_audit_biased == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The labels of {{ $labels.stream }} look biased or wrong.
            runbook: docs/runbook.md#prevalenceauditbiased
            runbook_url: >-
              http://{{ $labels.instance }}/runbook#prevalenceauditbiased
