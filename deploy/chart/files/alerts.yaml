# Prometheus rules for servers that are scraped as the job "ladle". The chart narrows each
# job="ladle" to its own release.
groups:
  - name: ladle
    rules:
      # At each moment a stream is starved, sending, or idle because its trainer has asked for no more.
      - record: ladle:stream_seconds:rate2m
        expr: |
          sum by (namespace, job, pipeline) (
            rate(ladle_stream_starved_seconds_total{job="ladle"}[2m])
            + rate(ladle_stream_idle_seconds_total{job="ladle"}[2m])
            + ignoring (stage) rate(ladle_stage_seconds_total{job="ladle", stage="send"}[2m]))
      # Trainers ask ahead, so some starving is normal. One that waits never stops asking.
      - record: ladle:starved_share_while_waiting
        expr: |
          sum by (namespace, job, pipeline) (rate(ladle_stream_starved_seconds_total{job="ladle"}[2m]))
            / ladle:stream_seconds:rate2m{job="ladle"} > 0.5
          and
          sum by (namespace, job, pipeline) (rate(ladle_stream_idle_seconds_total{job="ladle"}[2m]))
            / ladle:stream_seconds:rate2m{job="ladle"} < 0.05
      - record: ladle:memory_wait_share
        expr: |
          sum by (namespace, job, pipeline) (rate(ladle_stream_memory_wait_seconds_total{job="ladle"}[2m]))
            / (ladle:stream_seconds:rate2m{job="ladle"} > 0)
      # Over ready servers: the workers of one that is indexing are no spare capacity.
      - record: ladle:worker_use
        expr: |
          sum by (namespace, job) (rate(ladle_worker_busy_seconds_total{job="ladle"}[2m]))
            / (sum by (namespace, job) (ladle_workers{job="ladle"} * ladle_ready{job="ladle"}) > 0)
      - record: ladle:read_share
        expr: |
          sum by (namespace, job, pipeline) (rate(ladle_stage_seconds_total{job="ladle", stage="read"}[2m]))
            / (sum by (namespace, job, pipeline) (rate(ladle_stage_seconds_total{job="ladle", stage!="send"}[2m])) > 0)
      # Each waiting pipeline gets the first cause that fits.
      - record: ladle:waiting
        expr: |
          label_replace(ladle:starved_share_while_waiting{job="ladle"}
            and ladle:read_share{job="ladle"} > 0.5, "cause", "storage", "", "")
          or ignoring (cause)
          label_replace(ladle:starved_share_while_waiting{job="ladle"}
            and on (namespace, job) ladle:worker_use{job="ladle"} > 0.85, "cause", "cpu", "", "")
          or ignoring (cause)
          label_replace(ladle:starved_share_while_waiting{job="ladle"}
            and ladle:memory_wait_share{job="ladle"} > 0.25, "cause", "memory", "", "")
          or ignoring (cause)
          label_replace(ladle:starved_share_while_waiting{job="ladle"}, "cause", "latency", "", "")

      - alert: LadleWaitingForCpu
        expr: ladle:waiting{job="ladle", cause="cpu"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Trainers of {{ $labels.pipeline }} wait, and all workers are busy. Add replicas or CPUs.
      - alert: LadleWaitingForStorage
        expr: ladle:waiting{job="ladle", cause="storage"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Trainers of {{ $labels.pipeline }} wait, and most of the work is reading. Use faster
            storage, a larger cache, or run_length.
      - alert: LadleWaitingForMemory
        expr: ladle:waiting{job="ladle", cause="memory"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Trainers of {{ $labels.pipeline }} wait while batches queue for memory. Raise the limit.
      - alert: LadleWaitingWithIdleWorkers
        expr: ladle:waiting{job="ladle", cause="latency"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            Trainers of {{ $labels.pipeline }} wait although workers are free. Raise the loader's
            prefetch or the server's --prefetch-bytes, and check that they reach every replica.

      - alert: LadleNoReadyServer
        expr: absent(ladle_ready{job="ladle"}) or max by (namespace, job) (ladle_ready{job="ladle"}) == 0
        # Loaders give up after 5 minutes by default.
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server is ready. They are down, still indexing, or not being scraped.
      - alert: LadleRefusingCalls
        expr: sum by (namespace, job, reason) (rate(ladle_refusals_total{job="ladle", reason!="draining"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Servers keep turning calls away ({{ $labels.reason }}). Add replicas or memory.
      # These series appear with their first count, which increase() alone would miss.
      - alert: LadleStreamErrors
        expr: |
          sum by (namespace, job, pipeline, code) (
            increase(ladle_stream_errors_total{job="ladle"}[10m]) > 0
            or (ladle_stream_errors_total{job="ladle"} > 0
                unless last_over_time(ladle_stream_errors_total{job="ladle"}[1h] offset 10m)))
        labels: {severity: warning}
        annotations:
          summary: A stream of {{ $labels.pipeline }} ended with {{ $labels.code }}. The server's log has the cause.
      - alert: LadleBadRecords
        expr: |
          sum by (namespace, job, pipeline) (
            increase(ladle_bad_records_total{job="ladle"}[10m]) > 0
            or (ladle_bad_records_total{job="ladle"} > 0
                unless last_over_time(ladle_bad_records_total{job="ladle"}[1h] offset 10m)))
        labels: {severity: info}
        annotations:
          summary: The pipeline {{ $labels.pipeline }} met bad records. `ladle index` lists them all.
      - alert: LadleReloadFailed
        expr: min by (namespace, job, what) (ladle_last_reload_successful{job="ladle"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Running servers refused the new {{ $labels.what }} and keep the old. New pods may not start.
      - alert: LadleCertificateExpiring
        expr: min by (namespace, job, certificate) (ladle_certificate_expiry_timestamp_seconds{job="ladle"}) - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate expires within a week. Renew it.
      - alert: LadleMixedPixelVersions
        expr: count by (namespace, job) (count by (namespace, job, pixel_version) (ladle_build_info{job="ladle"})) > 1
        labels: {severity: warning}
        annotations:
          summary: Servers differ in their pixel version. A run can use only those that it started with.
