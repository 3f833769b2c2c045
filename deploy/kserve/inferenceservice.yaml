# demur as a custom predictor. It answers the Open Inference Protocol under /v2, and /predict too.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: demur
spec:
  predictor:
    enableServiceLinks: false
    containers:
      - name: kserve-container
        image: YOUR-REGISTRY/demur:0.2.0
        ports: [{containerPort: 8000, protocol: TCP}]
        env:
          # KServe puts what this names at /mnt/models. It holds NAME/VERSION/...
          - {name: STORAGE_URI, value: "pvc://models/"}
          - {name: DEMUR_MODELS, value: /mnt/models}
          - {name: PROTOCOL, value: v2}
          - name: DEMUR_API_KEYS
            valueFrom:
              secretKeyRef: {name: demur-keys, key: api-keys}
        readinessProbe:
          # /v2/health/ready fails if any one model is unservable, which would stop the others too.
          httpGet: {path: /readyz, port: 8000}
        resources:
          requests: {cpu: "1", memory: 512Mi}
          limits: {cpu: "2", memory: 2Gi}
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
