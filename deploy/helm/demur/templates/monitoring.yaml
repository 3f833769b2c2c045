{{- $name := include "demur.name" . }}
{{- /* The Prometheus Operator labels a ServiceMonitor's series with the Service's name and namespace. */}}
{{- $installation := dict "job" $name "namespace" .Release.Namespace }}
{{- if .Values.monitoring.enabled }}
{{- $labels := merge (include "demur.labels" . | fromYaml) .Values.monitoring.labels | include "demur.formatStringMap" }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec:
  selector:
    matchLabels: {{- include "demur.labels" . | nindent 6 }}
  endpoints:
    - port: http
      interval: 15s
      {{- if not .Values.auth.disabled }}
      # Not a bearer token: that fails every scrape if the Secret ends in a newline.
      basicAuth:
        username: {name: {{ $name }}-scraper, key: username}
        password: {name: {{ include "demur.secretName" . }}, key: api-keys}
---
# The operator reads even the username from a Secret. demur ignores its value.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-scraper
  labels: {{- include "demur.labels" . | nindent 4 }}
data:
  username: {{ b64enc "prometheus" }}
      {{- end }}
---
{{- /* Restrict every selector to this release: first those that have matchers, then the others. */}}
{{- $matchers := printf "job=%q,namespace=%q" $installation.job $installation.namespace }}
{{- $rules := .Files.Get "files/alerts.yml" }}
{{- $rules = regexReplaceAll `\b(demur_\w+|up)\{` $rules (printf "${1}{%s," $matchers) }}
{{- $rules = regexReplaceAll `\b(demur_\w+)([^\w{])` $rules (printf "${1}{%s}${2}" $matchers) }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ $labels }}
spec: {{- $rules | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboards
  labels:
    {{- include "demur.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  {{- /* Releases share one Grafana, so the uid (40 characters at most), title and file name are unique. */}}
  {{- $release := printf "%s/%s" .Release.Namespace $name }}
  {{- range $path, $_ := .Files.Glob "files/*.json" }}
  {{- $dashboard := $.Files.Get $path | mustFromJson }}
  {{- $_ := set $dashboard "uid" (printf "%s-%s" $dashboard.uid (sha256sum $release | trunc 12)) }}
  {{- $_ := set $dashboard "title" (printf "%s (%s)" $dashboard.title $release) }}
  {{- $variables := list }}
  {{- range $variable := $dashboard.templating.list }}
  {{- with get $installation $variable.name }}
  {{- $variable = dict "name" $variable.name "type" "constant" "hide" 2 "query" . "current" (dict "text" . "value" .) }}
  {{- end }}
  {{- $variables = append $variables $variable }}
  {{- end }}
  {{- $_ := set $dashboard.templating "list" $variables }}
  {{ $dashboard.uid }}.json: {{ toJson $dashboard | toJson }}
  {{- end }}
{{- end }}
