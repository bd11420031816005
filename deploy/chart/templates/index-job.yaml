{{- if .Values.indexJob.enabled -}}
{{- $name := print (include "ladle.name" .) "-index" -}}
{{- $labels := include "ladle.labels" (list . "index") -}}
# The Job runs before the servers' ConfigMap exists or changes, so it has its own.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation
data: {{- toYaml (dict "config.yaml" .Values.config) | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- /* The pods find their shares themselves, so they need not all run at once. */}}
  completionMode: Indexed
  completions: {{ .Values.indexJob.pods }}
  parallelism: {{ .Values.indexJob.pods }}
  backoffLimit: {{ mul 3 .Values.indexJob.pods }}
  # Status 1 is a verdict on the config or the data, which another try would repeat.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {containerName: ladle, operator: In, values: [1]}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- $values := deepCopy .Values }}
      {{- if and .Release.IsUpgrade (not (include "ladle.several" .)) (include "ladle.hasOneNodeClaim" .) }}
      {{- /* The lone server has the claim attached, so no other node can. */}}
      {{- $beside := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "ladle.labels" (list . "server") | fromYaml)) }}
      {{- $affinity := $values.affinity | default dict }}
      {{- $terms := append (dig "podAffinity" "requiredDuringSchedulingIgnoredDuringExecution" list $affinity) $beside }}
      {{- $_ := set $values "affinity" (mergeOverwrite $affinity (dict "podAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" $terms))) }}
      {{- end }}
      {{- include "ladle.pod" (dict "Values" $values) | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: ladle
          args:
            - index
            {{- include "ladle.storageArgs" . | nindent 12 }}
            {{- if gt (int .Values.indexJob.pods) 1 }}
            # Each pod would decode all the images.
            - --records-only
            {{- else if not (include "ladle.outlivesNode" .Values.volumes.cache) }}
            # Seek points stay in the cache, which the servers do not share.
            - --records-only
            {{- end }}
          {{- include "ladle.container" . | nindent 10 }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- include "ladle.volumes" . | nindent 8 }}
{{- end }}
