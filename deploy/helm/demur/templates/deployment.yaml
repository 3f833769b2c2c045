apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "demur.name" . }}
  labels: {{- include "demur.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ include "demur.formatScalar" .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "demur.labels" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {{- include "demur.labels" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # A Service named demur would set DEMUR_PORT to a URL.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ include "demur.formatStringMap" .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: demur
          image: "{{ include "demur.formatScalar" .Values.image.repository | required "Set image.repository to where you pushed the image" }}:{{ include "demur.formatScalar" .Values.image.tag | default .Chart.AppVersion }}"
          ports: [{name: http, containerPort: 8000}]
          env:
            {{- if .Values.auth.disabled }}
            - {name: DEMUR_NO_AUTH, value: "true"}
            {{- else }}
            - name: DEMUR_API_KEYS
              valueFrom:
                secretKeyRef:
                  name: {{ include "demur.secretName" . }}
                  key: api-keys
            {{- end }}
            {{- if .Values.gpu.enabled }}
            - {name: DEMUR_DEVICE, value: cuda}
            {{- end }}
            {{- if .Values.policy }}
            - {name: DEMUR_POLICY, value: /policy/policy.toml}
            {{- end }}
            {{- range $name, $value := .Values.env }}
            - {name: {{ quote $name }}, value: {{ include "demur.formatScalar" $value | quote }}}
            {{- end }}
          # The port opens once the models are warm, which on a GPU can take minutes.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # Requests keep coming until every node has heard that the pod is leaving.
            preStop:
              exec: {command: [sleep, "5"]}
          {{- $gpu := .Values.gpu.enabled | ternary (dict "limits" (dict "nvidia.com/gpu" 1)) dict }}
          resources: {{ mergeOverwrite $gpu (deepCopy .Values.resources) | toJson }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- if .Values.models.volume }}
            - {name: models, mountPath: /models, readOnly: true}
            {{- end }}
            {{- if .Values.policy }}
            - {name: policy, mountPath: /policy, readOnly: true}
            {{- end }}
      volumes:
        {{- with .Values.models.volume }}
        - {{ merge (dict "name" "models") . | toJson }}
        {{- end }}
        {{- if .Values.policy }}
        - name: policy
          configMap: {name: {{ include "demur.name" . }}-policy}
        {{- end }}
