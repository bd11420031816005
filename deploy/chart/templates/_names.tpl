{{/* Short enough for the longest suffix and a Job's pod number. A Service's starts with a letter. */}}
{{- define "ladle.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (regexMatch "^ladle|^[a-z].*ladle" $name) -}}
{{- $name = print "ladle-" $name -}}
{{- end -}}
{{- if gt (len $name) 48 -}}
{{- $name = print (trunc 41 $name) "-" (sha256sum $name | trunc 6) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* Takes (list $ COMPONENT). They hold no version, so they serve as selectors too. */}}
{{- define "ladle.labels" -}}
app.kubernetes.io/name: ladle
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "ladle.tlsSecret" -}}
{{- .Values.security.tlsSecret | default (print (include "ladle.name" .) "-tls") -}}
{{- end -}}

{{- define "ladle.tokenSecret" -}}
{{- .Values.security.tokenSecret | default (print (include "ladle.name" .) "-token") -}}
{{- end -}}

{{- define "ladle.writeTokenSecret" -}}
{{- .Values.security.writeTokenSecret | default (print (include "ladle.name" .) "-write-token") -}}
{{- end -}}

{{/* Not empty if there can be more than one server. */}}
{{- define "ladle.several" -}}
{{- $scaling := .Values.autoscaling -}}
{{- if gt (int (ternary $scaling.maxReplicas .Values.replicas $scaling.enabled)) 1 }}true{{ end -}}
{{- end -}}

{{/* A container's argument. Kubernetes would expand $(NAME) in it. */}}
{{- define "ladle.literal" -}}
{{- replace "$" "$$" . | toJson -}}
{{- end -}}
