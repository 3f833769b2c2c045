# promtool test rules alerts_test.yml
# Each alert is silent for `calm`, which is just inside its threshold, and fires for `hot`.
rule_files: [alerts.yml]

tests:
  - name: drift pages while there is traffic, and not for a blip in time or in rows
    interval: 1m
    input_series:
      - &up {series: demur_model_info, values: "1x90"}
      - {series: 'demur_drift_alarm{model="hot",instance="a"}', values: "0x9 1x20"}
      - {series: 'demur_drift_alarm{model="hot",instance="b"}', values: "0x30"}
      - {series: 'demur_drift_alarm{model="calm",instance="a"}', values: "0x12 1 1 0x20"}
      - {series: 'demur_drift_alarm{model="retired",instance="a"}', values: "1x30"}
      - {series: 'demur_drift_alarm{model="quiet",instance="a"}', values: "0x9 1x20"}
      - {series: 'demur_drift_state_rows{model="hot",instance="a"}', values: "999x9 201+99x20"}
      - {series: 'demur_drift_state_rows{model="calm",instance="a"}', values: "999x30"}
      - {series: 'demur_drift_state_rows{model="retired",instance="a"}', values: "999x30"}
      - {series: 'demur_drift_state_rows{model="quiet",instance="a"}', values: "999x9 0+9x20"}
      - {series: 'demur_ood_p_value_count{model="quiet",instance="a"}', values: "0+9x30"}
      - {series: 'demur_ood_p_value_count{model="hot",instance="a"}', values: "0+99x30"}
      - {series: 'demur_ood_p_value_count{model="calm",instance="a"}', values: "0+9x30"}
      - {series: 'demur_ood_p_value_count{model="retired",instance="a"}', values: "50x30"}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, model) (ALERTS{alertstate="firing"})', eval_time: 13m}
      - expr: *firing
        eval_time: 16m
        exp_samples: [{labels: '{alertname="DemurDrifting",model="hot"}', value: 1}]

  - name: rejections, summed over replicas, from enough rows
    interval: 1m
    input_series:
      - *up
      - {series: 'demur_ood_level{model="hot"}', values: "0.01x30"}
      - {series: 'demur_ood_level{model="calm"}', values: "0.01x30"}
      - {series: 'demur_ood_level{model="quiet"}', values: "0.01x30"}
      - {series: 'demur_predictions_total{model="hot",outcome="rejected",instance="a"}', values: "0+11x30"}
      - {series: 'demur_predictions_total{model="hot",outcome="accepted",instance="b"}', values: "0+89x30"}
      - {series: 'demur_predictions_total{model="calm",outcome="rejected",instance="a"}', values: "0+9x30"}
      - {series: 'demur_predictions_total{model="calm",outcome="accepted",instance="b"}', values: "0+91x30"}
      - {series: 'demur_predictions_total{model="quiet",outcome="rejected"}', values: "0+1x30"}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="DemurRejectingMany",model="hot"}', value: 1}]

  - name: coverage
    interval: 1m
    input_series:
      - *up
      - {series: 'demur_coverage_level{model="hot"}', values: "0.9x30"}
      - {series: 'demur_coverage_level{model="calm"}', values: "0.9x30"}
      - {series: 'demur_feedback_coverage_count{model="hot"}', values: "0+100x30"}
      - {series: 'demur_feedback_coverage_sum{model="hot"}', values: "0+82x30"}
      - {series: 'demur_feedback_coverage_count{model="calm"}', values: "0+100x30"}
      - {series: 'demur_feedback_coverage_sum{model="calm"}', values: "0+84x30"}
    promql_expr_test:
      - expr: *firing
        eval_time: 25m
        exp_samples: [{labels: '{alertname="DemurUndercovering",model="hot"}', value: 1}]

  - name: the service's own failures count, and callers' mistakes do not
    interval: 1m
    input_series:
      - *up
      - {series: 'demur_request_seconds_count{model="m"}', values: "0+1000x40"}
      - {series: 'demur_errors_total{cause="invalid_input"}', values: "0+500x40"}
      - {series: 'demur_errors_total{cause="overloaded"}', values: "0+9x19 182+11x20"}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m}
      - expr: *firing
        eval_time: 35m
        exp_samples: [{labels: '{alertname="DemurFailing"}', value: 1}]

  - name: latency
    interval: 1m
    input_series:
      - *up
      - {series: 'demur_request_seconds_bucket{model="hot",le="1.0"}', values: "0+985x20"}
      - {series: 'demur_request_seconds_bucket{model="hot",le="2.5"}', values: "0+1000x20"}
      - {series: 'demur_request_seconds_bucket{model="hot",le="+Inf"}', values: "0+1000x20"}
      - {series: 'demur_request_seconds_bucket{model="calm",le="1.0"}', values: "0+995x20"}
      - {series: 'demur_request_seconds_bucket{model="calm",le="2.5"}', values: "0+1000x20"}
      - {series: 'demur_request_seconds_bucket{model="calm",le="+Inf"}', values: "0+1000x20"}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="DemurSlow",model="hot"}', value: 1}]

  - name: a refusal that lasts, and a missing GPU
    interval: 1m
    input_series:
      - *up
      - {series: "demur_refused_bundles", values: "0 1 1 1 0x20"}
      - {series: "demur_policy_refused", values: "0x9 1x20"}
      - {series: 'demur_gpu_missing{model="hot"}', values: "0x9 1x20"}
      - {series: 'demur_gpu_missing{model="calm"}', values: "0x30"}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m}
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="DemurReloadFailed"}', value: 1}
          - {labels: '{alertname="DemurGpuMissing",model="hot"}', value: 1}

  - name: traffic that stops, and then a service that does
    interval: 1m
    input_series:
      - {series: 'demur_model_info{model="hot"}', values: "1x80 stale"}
      - {series: 'demur_predictions_total{model="hot"}', values: "0+5x10 50x90"}
      - {series: 'demur_predictions_total{model="never_used"}', values: "0x100"}
    promql_expr_test:
      - {expr: *firing, eval_time: 70m}
      - expr: *firing
        eval_time: 85m
        exp_samples: [{labels: '{alertname="DemurNoTraffic",model="hot"}', value: 1}]
      - expr: *firing
        eval_time: 87m
        exp_samples:
          - {labels: '{alertname="DemurNoTraffic",model="hot"}', value: 1}
          - {labels: '{alertname="DemurAbsent"}', value: 1}

  # `a/demur` is unhealthy. Its healthy neighbours have its job or its namespace, and the same model
  # and instance names, so any aggregation or join without both labels gives another result.
  - name: a busy installation does not dilute another's failures, latency or idleness
    interval: 1m
    input_series:
      - *up
      - {series: 'demur_errors_total{namespace="a",job="demur",cause="internal"}', values: "0+50x80"}
      - {series: 'demur_request_seconds_count{namespace="a",job="demur"}', values: "0+50x80"}
      - {series: 'demur_request_seconds_count{namespace="b",job="demur"}', values: "0+99999x80"}
      - {series: 'demur_request_seconds_count{namespace="a",job="other"}', values: "0+99999x80"}
      - {series: 'demur_request_seconds_bucket{namespace="a",job="demur",model="m",le="2.5"}', values: "0x80"}
      - {series: 'demur_request_seconds_bucket{namespace="a",job="demur",model="m",le="+Inf"}', values: "0+50x80"}
      - {series: 'demur_request_seconds_bucket{namespace="b",job="demur",model="m",le="1.0"}', values: "0+99999x80"}
      - {series: 'demur_request_seconds_bucket{namespace="b",job="demur",model="m",le="+Inf"}', values: "0+99999x80"}
      - {series: 'demur_predictions_total{namespace="a",job="demur",model="m"}', values: "0+5x10 50x70"}
      - {series: 'demur_predictions_total{namespace="b",job="demur",model="m"}', values: "0+99x80"}
      - {series: 'demur_predictions_total{namespace="a",job="other",model="m"}', values: "0+99x80"}
    promql_expr_test:
      - expr: &installations 'count by (alertname, namespace, job) (ALERTS{alertstate="firing"})'
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="DemurFailing",namespace="a",job="demur"}', value: 1}
          - {labels: '{alertname="DemurSlow",namespace="a",job="demur"}', value: 1}
          - {labels: '{alertname="DemurNoTraffic",namespace="a",job="demur"}', value: 1}

  - name: each installation is compared with its own levels and its own traffic
    interval: 1m
    input_series:
      - *up
      - {series: 'demur_ood_level{namespace="a",job="demur",model="m"}', values: "0.01x30"}
      - {series: 'demur_ood_level{namespace="b",job="demur",model="m"}', values: "0.2x30"}
      - {series: 'demur_predictions_total{namespace="a",job="demur",model="m",outcome="rejected"}', values: "0+20x30"}
      - {series: 'demur_predictions_total{namespace="a",job="demur",model="m",outcome="accepted"}', values: "0+80x30"}
      - {series: 'demur_predictions_total{namespace="b",job="demur",model="m",outcome="rejected"}', values: "0+20x30"}
      - {series: 'demur_predictions_total{namespace="b",job="demur",model="m",outcome="accepted"}', values: "0+80x30"}
      - {series: 'demur_coverage_level{namespace="a",job="demur",model="m"}', values: "0.9x30"}
      - {series: 'demur_coverage_level{namespace="a",job="other",model="m"}', values: "0.5x30"}
      - {series: 'demur_feedback_coverage_count{namespace="a",job="demur",model="m"}', values: "0+100x30"}
      - {series: 'demur_feedback_coverage_sum{namespace="a",job="demur",model="m"}', values: "0+50x30"}
      - {series: 'demur_feedback_coverage_count{namespace="a",job="other",model="m"}', values: "0+100x30"}
      - {series: 'demur_feedback_coverage_sum{namespace="a",job="other",model="m"}', values: "0+50x30"}
      # An alarm without traffic, whose neighbour has traffic.
      - {series: 'demur_drift_alarm{namespace="a",job="demur",model="m",instance="i"}', values: "1x30"}
      - {series: 'demur_drift_state_rows{namespace="a",job="demur",model="m",instance="i"}', values: "999x30"}
      - {series: 'demur_ood_p_value_count{namespace="b",job="demur",model="m",instance="i"}', values: "0+99x30"}
      - {series: 'demur_ood_p_value_count{namespace="a",job="other",model="m",instance="i"}', values: "0+99x30"}
    promql_expr_test:
      - expr: *installations
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="DemurRejectingMany",namespace="a",job="demur"}', value: 1}
          - {labels: '{alertname="DemurUndercovering",namespace="a",job="demur"}', value: 1}

  - name: an installation that vanishes or never starts pages while others are up
    interval: 1m
    input_series:
      - {series: 'demur_model_info{namespace="a",job="scoring"}', values: "1x9 stale"}
      - {series: 'demur_model_info{namespace="b",job="scoring"}', values: "1x30"}
      - {series: 'demur_model_info{namespace="a",job="demur",instance="i"}', values: "1x30"}
      - {series: 'up{namespace="a",job="demur",instance="j"}', values: "0x30"}
      - {series: 'up{namespace="c",job="demur"}', values: "0x30"}
      - {series: 'up{namespace="c",job="postgres"}', values: "0x30"}
    promql_expr_test:
      - expr: *installations
        eval_time: 14m
        exp_samples: [{labels: '{alertname="DemurAbsent",namespace="c",job="demur"}', value: 1}]
      - expr: *installations
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="DemurAbsent",namespace="c",job="demur"}', value: 1}
          - {labels: '{alertname="DemurAbsent",namespace="a",job="scoring"}', value: 1}

  - name: no target at all pages
    interval: 1m
    promql_expr_test:
      - expr: *installations
        eval_time: 6m
        exp_samples: [{labels: '{alertname="DemurAbsent"}', value: 1}]

  - name: a sole target that never starts pages once
    interval: 1m
    input_series:
      - {series: 'up{job="demur"}', values: "0x10"}
    promql_expr_test:
      - expr: *installations
        eval_time: 6m
        exp_samples: [{labels: '{alertname="DemurAbsent",job="demur"}', value: 1}]
