{{- $name := include "ladle.name" . -}}
{{- $own := include "ladle.labels" (list . "server") -}}
{{- $labels := merge (fromYaml $own) (.Values.monitoring.labels | default dict) -}}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $own | nindent 6 }}
  endpoints:
    - {port: metrics, interval: 15s}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  {{- $scope := printf "namespace=%q, job=%q" .Release.Namespace $name }}
  {{- .Files.Get "files/alerts.yaml" | replace "job=\"ladle\"" $scope | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  labels: {{- merge $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data: {{- toYaml (dict "ladle.json" (.Files.Get "files/dashboard.json")) | nindent 2 }}
{{- end }}
