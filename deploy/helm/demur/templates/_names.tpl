{{- define "demur.name" -}}
{{- (contains "demur" .Release.Name | ternary .Release.Name (printf "%s-demur" .Release.Name)) | trunc 52 | trimSuffix "-" -}}
{{- end -}}

{{- define "demur.labels" -}}
app.kubernetes.io/name: demur
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "demur.secretName" -}}
{{- include "demur.formatScalar" .Values.auth.existingSecret | required "Set auth.existingSecret, or auth.disabled=true" | quote -}}
{{- end -}}
