{{- /*
Takes (list $ NAME TYPE DATA), where DATA counts only if the Secret does not exist yet. Without a
cluster to ask, each rendering has new values, and being immutable keeps those from locking out
running trainers.
*/ -}}
{{- define "ladle.secret" -}}
{{- $root := index . 0 -}}
{{- $existing := lookup "v1" "Secret" $root.Release.Namespace (index . 1) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ index . 1 }}
  labels: {{- include "ladle.labels" (list $root "server") | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
type: {{ index . 2 }}
immutable: true
data: {{- $existing.data | default (index . 3) | toYaml | nindent 2 }}
{{- end -}}

{{- $security := .Values.security -}}
{{- if not $security.insecure -}}
{{- if not $security.tlsSecret -}}
  {{- $name := include "ladle.name" . -}}
  {{- $long := print $name "." .Release.Namespace -}}
  {{- $names := list $name $long (print $long ".svc") (print $long ".svc.cluster.local") -}}
  {{- /* The authority's key is not kept, so nothing else can ever be signed with it. */ -}}
  {{- $ca := genCAWithKey (print $name "-ca") 3650 (genPrivateKey "ecdsa") -}}
  {{- $own := genSignedCertWithKey $name nil $names 3650 $ca (genPrivateKey "ecdsa") -}}
  {{- $data := dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $own.Cert) "tls.key" (b64enc $own.Key) -}}
  {{- include "ladle.secret" (list . (include "ladle.tlsSecret" .) "kubernetes.io/tls" $data) -}}
{{- end -}}
{{- if and $security.requireToken (not $security.tokenSecret) -}}
  {{- include "ladle.secret" (list . (include "ladle.tokenSecret" .) "Opaque" (dict "token" (randAlphaNum 40 | b64enc))) -}}
{{- end -}}
{{- if not $security.writeTokenSecret -}}
  {{- include "ladle.secret" (list . (include "ladle.writeTokenSecret" .) "Opaque" (dict "token" (randAlphaNum 40 | b64enc))) -}}
{{- end -}}
{{- end }}
