apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "ladle.name" . }}
  labels: {{- include "ladle.labels" (list . "server") | nindent 4 }}
spec:
  maxUnavailable: 1
  # A pod that is still indexing serves nobody, so it need not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "ladle.labels" (list . "server") | nindent 6 }}
