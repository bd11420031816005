{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "ladle.name" . }}
  labels: {{- include "ladle.labels" (list . "server") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "ladle.labels" (list . "server") | nindent 6 }}
  policyTypes: [Ingress]
  # Probes come from the pod's own node, which a policy always admits.
  ingress:
    {{- /* A rule with no peers would admit everybody. */}}
    {{- with .Values.networkPolicy.trainers }}
    - ports: [{port: 50051}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with .Values.networkPolicy.scrapers }}
    - ports: [{port: 9090}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
