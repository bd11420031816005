{{- if .Values.autoscaling.enabled -}}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "ladle.name" . }}
  labels: {{- include "ladle.labels" (list . "server") | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "ladle.name" . }}}
  minReplicas: {{ int .Values.replicas }}
  maxReplicas: {{ int .Values.autoscaling.maxReplicas }}
  metrics:
    # Kubernetes leaves out the CPU of pods that have never been ready, so indexing adds no replica.
    - type: ContainerResource
      containerResource:
        name: cpu
        container: ladle
        target: {type: Utilization, averageUtilization: {{ int .Values.autoscaling.targetCpuPercent }}}
  behavior:
    scaleUp:
      stabilizationWindowSeconds: 120
      policies: [{type: Percent, value: 100, periodSeconds: 300}]
    # Trainers pause to evaluate and save, and a pod's warm cache goes with it.
    scaleDown:
      stabilizationWindowSeconds: 1800
      policies: [{type: Pods, value: 1, periodSeconds: 300}]
{{- end }}
