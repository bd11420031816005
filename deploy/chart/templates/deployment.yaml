{{- $name := include "ladle.name" . -}}
{{- $labels := include "ladle.labels" (list . "server") -}}
{{- $security := .Values.security -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ int .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  # Clients must find a new pod before an old one goes, and cluster DNS caches for 30 s.
  minReadySeconds: 40
  # A first start may index for long.
  progressDeadlineSeconds: 3600
  strategy:
    {{- if and (not (include "ladle.several" .)) (contains "\"persistentVolumeClaim\"" (include "ladle.volumes" . | fromYamlArray | toJson)) }}
    # A second pod might never get the claim that the first one holds.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "ladle.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 10 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      containers:
        - name: ladle
          args:
            - serve
            {{- include "ladle.storageArgs" . | nindent 12 }}
            - --listen=0.0.0.0:50051
            - --probe-listen=0.0.0.0:50052
            - --metrics-listen={{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:9090
            # A config that running pods have refused must not become ready in new ones.
            - --strict
            - --drain-seconds={{ int .Values.drainSeconds }}
            - --log-format={{ .Values.logFormat }}
            {{- if $security.insecure }}
            - --insecure
            {{- else }}
            - --tls-cert=/etc/ladle/secrets/tls.crt
            - --tls-key=/etc/ladle/secrets/tls.key
            - --write-token-file=/etc/ladle/secrets/write-token
            {{- if $security.requireToken }}
            - --token-file=/etc/ladle/secrets/token
            {{- end }}
            {{- if $security.clientCaSecret }}
            - --tls-client-ca=/etc/ladle/secrets/client-ca.crt
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ include "ladle.literal" . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: probes, containerPort: 50052}
            - {name: metrics, containerPort: 9090}
          # A server is live while it indexes or drains, but not ready.
          startupProbe:
            grpc: {port: 50052, service: liveness}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            grpc: {port: 50052, service: liveness}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            grpc: {port: 50052, service: readiness}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- include "ladle.container" . | nindent 10 }}
            {{- if not $security.insecure }}
            - {name: secrets, mountPath: /etc/ladle/secrets, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- include "ladle.volumes" . | nindent 8 }}
        {{- if not $security.insecure }}
        - name: secrets
          projected:
            sources:
              - secret:
                  name: {{ include "ladle.tlsSecret" . | toJson }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              - secret:
                  name: {{ include "ladle.writeTokenSecret" . | toJson }}
                  items: [{key: token, path: write-token}]
              {{- if $security.requireToken }}
              - secret:
                  name: {{ include "ladle.tokenSecret" . | toJson }}
                  items: [{key: token, path: token}]
              {{- end }}
              {{- with $security.clientCaSecret }}
              - secret:
                  name: {{ toJson . }}
                  items: [{key: ca.crt, path: client-ca.crt}]
              {{- end }}
        {{- end }}
