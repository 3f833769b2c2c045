apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "demur.name" . }}
  labels: {{- include "demur.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "demur.labels" . | nindent 6 }}
{{- if .Values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "demur.name" . }}
  labels: {{- include "demur.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "demur.name" . }}}
  minReplicas: {{ include "demur.formatScalar" .Values.autoscaling.minReplicas }}
  maxReplicas: {{ include "demur.formatScalar" .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ include "demur.formatScalar" .Values.autoscaling.cpuPercent }}}
{{- end }}
