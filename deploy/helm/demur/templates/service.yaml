apiVersion: v1
kind: Service
metadata:
  name: {{ include "demur.name" . }}
  labels: {{- include "demur.labels" . | nindent 4 }}
spec:
  selector: {{- include "demur.labels" . | nindent 4 }}
  ports: [{name: http, port: 8000, targetPort: http}]
