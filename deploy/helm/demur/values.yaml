image:
  # Required. Build the Dockerfile and push it to a registry of yours.
  repository: ""
  # The chart's appVersion by default.
  tag: ""
imagePullSecrets: []

models:
  # Any volume source that holds NAME/VERSION/..., such as persistentVolumeClaim: {claimName: models}.
  # With none, the image's own demonstration models are served.
  volume: {}

auth:
  # A Secret whose `api-keys` entry holds keys separated by commas. Required unless `disabled`.
  existingSecret: ""
  disabled: false

# The text of policy.toml. It takes the place of one in the volume, and reloads without a restart.
policy: ""

# Further DEMUR_* variables, such as DEMUR_WORKERS: "2".
env: {}

replicas: 2
resources:
  requests: {cpu: "1", memory: 512Mi}
  limits: {memory: 2Gi}

gpu:
  # Needs an image that was built with DEVICE=gpu. A pod without CUDA then refuses to start.
  enabled: false

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 8
  cpuPercent: 70

monitoring:
  # A ServiceMonitor and the alert rules, for this release only. They need the Prometheus Operator.
  # Prometheus authenticates with auth.existingSecret.
  enabled: false
  # What your Prometheus selects them by, such as release: kube-prometheus-stack.
  labels: {}
  # A ConfigMap for Grafana's sidecar. The dashboards use the data source whose uid is `prometheus`.
  dashboards: false

nodeSelector: {}
tolerations: []
