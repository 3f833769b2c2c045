{{/* A scalar as text. Helm reads numbers as float64, and would print a million as 1e+06. */}}
{{- define "demur.formatScalar" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end -}}
{{- end -}}

{{/* A map as JSON with string values, which Kubernetes requires of labels and selectors. */}}
{{- define "demur.formatStringMap" -}}
{{- $strings := dict -}}
{{- range $key, $value := . -}}
{{- $_ := set $strings $key (include "demur.formatScalar" $value) -}}
{{- end -}}
{{- toJson $strings -}}
{{- end -}}
