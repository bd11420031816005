# Rendered from the chart by deploy/render.sh, for the namespace ladle.
---
# Source: ladle/templates/monitoring.yaml
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ladle
  labels:
    app.kubernetes.io/component: server
    app.kubernetes.io/instance: ladle
    app.kubernetes.io/name: ladle
spec:
  groups:
  - name: ladle
    rules:
    - expr: |
        sum by (namespace, job, pipeline) (
          rate(ladle_stream_starved_seconds_total{namespace="ladle", job="ladle"}[2m])
          + rate(ladle_stream_idle_seconds_total{namespace="ladle", job="ladle"}[2m])
          + ignoring (stage) rate(ladle_stage_seconds_total{namespace="ladle", job="ladle", stage="send"}[2m]))
      record: ladle:stream_seconds:rate2m
    - expr: |
        sum by (namespace, job, pipeline) (rate(ladle_stream_starved_seconds_total{namespace="ladle", job="ladle"}[2m]))
          / ladle:stream_seconds:rate2m{namespace="ladle", job="ladle"} > 0.5
        and
        sum by (namespace, job, pipeline) (rate(ladle_stream_idle_seconds_total{namespace="ladle", job="ladle"}[2m]))
          / ladle:stream_seconds:rate2m{namespace="ladle", job="ladle"} < 0.05
      record: ladle:starved_share_while_waiting
    - expr: |
        sum by (namespace, job, pipeline) (rate(ladle_stream_memory_wait_seconds_total{namespace="ladle", job="ladle"}[2m]))
          / (ladle:stream_seconds:rate2m{namespace="ladle", job="ladle"} > 0)
      record: ladle:memory_wait_share
    - expr: |
        sum by (namespace, job) (rate(ladle_worker_busy_seconds_total{namespace="ladle", job="ladle"}[2m]))
          / (sum by (namespace, job) (ladle_workers{namespace="ladle", job="ladle"} * ladle_ready{namespace="ladle", job="ladle"}) > 0)
      record: ladle:worker_use
    - expr: |
        sum by (namespace, job, pipeline) (rate(ladle_stage_seconds_total{namespace="ladle", job="ladle", stage="read"}[2m]))
          / (sum by (namespace, job, pipeline) (rate(ladle_stage_seconds_total{namespace="ladle", job="ladle", stage!="send"}[2m])) > 0)
      record: ladle:read_share
    - expr: |
        label_replace(ladle:starved_share_while_waiting{namespace="ladle", job="ladle"}
          and ladle:read_share{namespace="ladle", job="ladle"} > 0.5, "cause", "storage", "", "")
        or ignoring (cause)
        label_replace(ladle:starved_share_while_waiting{namespace="ladle", job="ladle"}
          and on (namespace, job) ladle:worker_use{namespace="ladle", job="ladle"} > 0.85, "cause", "cpu", "", "")
        or ignoring (cause)
        label_replace(ladle:starved_share_while_waiting{namespace="ladle", job="ladle"}
          and ladle:memory_wait_share{namespace="ladle", job="ladle"} > 0.25, "cause", "memory", "", "")
        or ignoring (cause)
        label_replace(ladle:starved_share_while_waiting{namespace="ladle", job="ladle"}, "cause", "latency", "", "")
      record: ladle:waiting
    - alert: LadleWaitingForCpu
      annotations:
        summary: Trainers of {{ $labels.pipeline }} wait, and all workers are busy.
          Add replicas or CPUs.
      expr: ladle:waiting{namespace="ladle", job="ladle", cause="cpu"}
      for: 10m
      labels:
        severity: warning
    - alert: LadleWaitingForStorage
      annotations:
        summary: Trainers of {{ $labels.pipeline }} wait, and most of the work is reading.
          Use faster storage, a larger cache, or run_length.
      expr: ladle:waiting{namespace="ladle", job="ladle", cause="storage"}
      for: 10m
      labels:
        severity: warning
    - alert: LadleWaitingForMemory
      annotations:
        summary: Trainers of {{ $labels.pipeline }} wait while batches queue for memory.
          Raise the limit.
      expr: ladle:waiting{namespace="ladle", job="ladle", cause="memory"}
      for: 10m
      labels:
        severity: warning
    - alert: LadleWaitingWithIdleWorkers
      annotations:
        summary: Trainers of {{ $labels.pipeline }} wait although workers are free.
          Raise the loader's prefetch or the server's --prefetch-bytes, and check that
          they reach every replica.
      expr: ladle:waiting{namespace="ladle", job="ladle", cause="latency"}
      for: 10m
      labels:
        severity: warning
    - alert: LadleNoReadyServer
      annotations:
        summary: No server is ready. They are down, still indexing, or not being scraped.
      expr: absent(ladle_ready{namespace="ladle", job="ladle"}) or max by (namespace,
        job) (ladle_ready{namespace="ladle", job="ladle"}) == 0
      for: 2m
      labels:
        severity: critical
    - alert: LadleRefusingCalls
      annotations:
        summary: Servers keep turning calls away ({{ $labels.reason }}). Add replicas
          or memory.
      expr: sum by (namespace, job, reason) (rate(ladle_refusals_total{namespace="ladle",
        job="ladle", reason!="draining"}[2m])) > 0
      for: 5m
      labels:
        severity: warning
    - alert: LadleStreamErrors
      annotations:
        summary: A stream of {{ $labels.pipeline }} ended with {{ $labels.code }}. The
          server's log has the cause.
      expr: |
        sum by (namespace, job, pipeline, code) (
          increase(ladle_stream_errors_total{namespace="ladle", job="ladle"}[10m]) > 0
          or (ladle_stream_errors_total{namespace="ladle", job="ladle"} > 0
              unless last_over_time(ladle_stream_errors_total{namespace="ladle", job="ladle"}[1h] offset 10m)))
      labels:
        severity: warning
    - alert: LadleBadRecords
      annotations:
        summary: The pipeline {{ $labels.pipeline }} met bad records. `ladle index`
          lists them all.
      expr: |
        sum by (namespace, job, pipeline) (
          increase(ladle_bad_records_total{namespace="ladle", job="ladle"}[10m]) > 0
          or (ladle_bad_records_total{namespace="ladle", job="ladle"} > 0
              unless last_over_time(ladle_bad_records_total{namespace="ladle", job="ladle"}[1h] offset 10m)))
      labels:
        severity: info
    - alert: LadleReloadFailed
      annotations:
        summary: Running servers refused the new {{ $labels.what }} and keep the old.
          New pods may not start.
      expr: min by (namespace, job, what) (ladle_last_reload_successful{namespace="ladle",
        job="ladle"}) == 0
      for: 2m
      labels:
        severity: critical
    - alert: LadleCertificateExpiring
      annotations:
        summary: The {{ $labels.certificate }} certificate expires within a week. Renew
          it.
      expr: min by (namespace, job, certificate) (ladle_certificate_expiry_timestamp_seconds{namespace="ladle",
        job="ladle"}) - time() < 7 * 86400
      for: 10m
      labels:
        severity: warning
    - alert: LadleMixedPixelVersions
      annotations:
        summary: Servers differ in their pixel version. A run can use only those that
          it started with.
      expr: count by (namespace, job) (count by (namespace, job, pixel_version) (ladle_build_info{namespace="ladle",
        job="ladle"})) > 1
      labels:
        severity: warning
---
# Source: ladle/templates/monitoring.yaml
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: ladle
  labels:
    app.kubernetes.io/component: server
    app.kubernetes.io/instance: ladle
    app.kubernetes.io/name: ladle
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ladle
      app.kubernetes.io/instance: "ladle"
      app.kubernetes.io/component: server
  endpoints:
    - {port: metrics, interval: 15s}
