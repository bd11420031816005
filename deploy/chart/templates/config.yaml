{{- include "ladle.check" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "ladle.name" . }}
  labels: {{- include "ladle.labels" (list . "server") | nindent 4 }}
data: {{- toYaml (dict "config.yaml" .Values.config) | nindent 2 }}
