{{- if .Values.policy }}
{{- if not (kindIs "string" .Values.policy) }}
{{- fail "policy must be the text of policy.toml. Use a block scalar, or --set-file policy=policy.toml" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "demur.name" . }}-policy
  labels: {{- include "demur.labels" . | nindent 4 }}
data:
  policy.toml: {{ toJson .Values.policy }}
{{- end }}
