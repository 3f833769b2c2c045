# An installation is one pair of `namespace` and `job` labels, so every aggregation and join keeps
# both. The Helm chart also adds its release's pair to every selector.
groups:
  - name: demur
    rules:
      - alert: DemurDrifting
        # The mean, since an alarm that comes and goes with one caller's requests must page too.
        # A few bad rows hold it up for about 150 more, which on a quiet service is a long time.
        expr: |
          max by (namespace, job, model, version) (
            avg_over_time(demur_drift_alarm[2m])
            and on (namespace, job, instance, model, version)
              increase(demur_ood_p_value_count[5m]) > 0
            and on (namespace, job, instance, model, version) max_over_time(
              (demur_drift_state_rows * demur_drift_alarm)[5m:]) > 200
          ) > 0.5
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "Traffic to {{ $labels.model }} has left what the model knows"
          runbook: docs/runbook.md#demurdrifting

      - alert: DemurRejectingMany
        expr: |
          sum by (namespace, job, model) (rate(demur_predictions_total{outcome="rejected"}[15m]))
            / sum by (namespace, job, model) (rate(demur_predictions_total[15m]))
            > 0.07 + 3 * max by (namespace, job, model) (demur_ood_level)
          and sum by (namespace, job, model) (increase(demur_predictions_total[15m])) > 100
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.model }} withholds far more predictions than its level"
          runbook: docs/runbook.md#demurrejectingmany

      - alert: DemurUndercovering
        expr: |
          sum by (namespace, job, model, version, target) (rate(demur_feedback_coverage_sum[6h]))
            / sum by (namespace, job, model, version, target) (rate(demur_feedback_coverage_count[6h]))
            < on (namespace, job, model) group_left ()
              min by (namespace, job, model) (demur_coverage_level) - 0.07
          and sum by (namespace, job, model, version, target) (
            increase(demur_feedback_coverage_count[6h])) > 300
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "The sets or intervals of {{ $labels.model }} miss the truth too often"
          runbook: docs/runbook.md#demurundercovering

      - alert: DemurFailing
        # A caller's own mistakes wake nobody.
        expr: |
          sum by (namespace, job) (rate(demur_errors_total{cause=~"internal|overloaded"}[5m]))
            / (sum by (namespace, job) (rate(demur_errors_total{cause=~"internal|overloaded"}[5m]))
               + sum by (namespace, job) (rate(demur_request_seconds_count[5m])))
            > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Over 1% of requests fail or find the queue full"
          runbook: docs/runbook.md#demurfailing

      - alert: DemurSlow
        expr: |
          histogram_quantile(0.99,
            sum by (namespace, job, le, model) (rate(demur_request_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "One request to {{ $labels.model }} in a hundred takes over a second"
          runbook: docs/runbook.md#demurslow

      - alert: DemurReloadFailed
        expr: max by (namespace, job) (demur_refused_bundles + demur_policy_refused) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "A bundle or the policy file was refused"
          runbook: docs/runbook.md#demurreloadfailed

      - alert: DemurGpuMissing
        expr: max by (namespace, job, model) (demur_gpu_missing) == 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.model }} runs on the CPU, where a GPU was expected"
          runbook: docs/runbook.md#demurgpumissing

      - alert: DemurAbsent
        # absent() alone is silent while any other installation is up. So an installation is
        # expected if it was scraped in the last day, or if a target with demur in its job is down.
        expr: |
          (
            group by (namespace, job) (
              last_over_time(demur_model_info[1d]) or up{job=~".*demur.*"} == 0)
            unless on (namespace, job) demur_model_info
          ) or (
            absent_over_time(demur_model_info[1d]) unless on () up{job=~".*demur.*"} == 0
          )
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "No replica of demur can be scraped"
          runbook: docs/runbook.md#demurabsent

      - alert: DemurNoTraffic
        expr: |
          sum by (namespace, job, model) (increase(demur_predictions_total[1h])) == 0
          and sum by (namespace, job, model) (increase(demur_predictions_total[1d])) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.model }} has had no rows for an hour, so its drift state is stale"
          runbook: docs/runbook.md#demurnotraffic
