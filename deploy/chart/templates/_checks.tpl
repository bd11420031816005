{{/* Values that are surely mistakes. Each failure gives its remedy. */}}

{{- define "ladle.check" -}}
{{- $values := .Values -}}
{{- if not $values.image -}}
  {{- fail "image is required: build the Dockerfile, push the result, and --set image=NAME:TAG" -}}
{{- end -}}
{{- if not $values.config -}}
  {{- fail "config is required: --set-file config=config.yaml" -}}
{{- end -}}
{{- if contains "\x00" $values.config -}}
  {{- fail "config is not UTF-8; save it as that" -}}
{{- end -}}
{{- $config := fromYaml $values.config -}}
{{- if not (kindIs "map" $config.datasets) -}}
  {{- $cause := $config.Error | default "it has no datasets" -}}
  {{- fail (printf "config must be a config file's text, as from --set-file config=config.yaml: %s" $cause) -}}
{{- end -}}
{{- if and $values.autoscaling.enabled (lt (int $values.autoscaling.maxReplicas) (int $values.replicas)) -}}
  {{- fail "replicas is above autoscaling.maxReplicas; raise that, or set autoscaling.enabled=false" -}}
{{- end -}}
{{- if not (and (dig "requests" "cpu" "" $values.resources) (dig "limits" "memory" "" $values.resources)) -}}
  {{- fail "set resources.requests.cpu and resources.limits.memory; without them a server takes the whole node for its own" -}}
{{- end -}}
{{- include "ladle.checkSecurity" . -}}
{{- include "ladle.checkStorage" (list . $config) -}}
{{- include "ladle.checkClaims" . -}}
{{- if $values.trainer.enabled }}{{ include "ladle.checkTrainer" (list . $config) }}{{ end -}}
{{- end -}}

{{- define "ladle.checkSecurity" -}}
{{- $security := .Values.security -}}
{{- if $security.insecure -}}
  {{- range $key := list "tlsSecret" "tokenSecret" "writeTokenSecret" "clientCaSecret" -}}
    {{- if get $security $key -}}
      {{- fail (printf "security.insecure would leave security.%s unused; unset one of them" $key) -}}
    {{- end -}}
  {{- end -}}
{{- else if not $security.requireToken -}}
  {{- if not $security.clientCaSecret -}}
    {{- fail "security.requireToken=false would let anyone read; set security.clientCaSecret" -}}
  {{- else if $security.tokenSecret -}}
    {{- fail "security.requireToken=false would leave security.tokenSecret unused; unset one of them" -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "ladle.checkStorage" -}}
{{- $root := first . -}}
{{- $config := last . -}}
{{- $values := $root.Values -}}
{{- $volumes := $values.volumes -}}
{{- $splitJob := and $values.indexJob.enabled (gt (int $values.indexJob.pods) 1) -}}
{{- $several := or (include "ladle.several" $root) $splitJob -}}

{{- /* The volume at each mount point. */ -}}
{{- $readable := dict -}}
{{- $writable := dict -}}
{{- range $mount := $values.extraVolumeMounts -}}
  {{- range $volume := $values.extraVolumes -}}
    {{- if eq $volume.name $mount.name -}}
      {{- $_ := set $readable (clean $mount.mountPath) $volume -}}
      {{- if not $mount.readOnly }}{{ $_ := set $writable (clean $mount.mountPath) $volume }}{{ end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- with $volumes.data }}{{ $_ := set $readable "/data" . }}{{ end -}}
{{- with $volumes.labels }}{{ $_ := set $readable "/labels" . }}{{ $_ := set $writable "/labels" . }}{{ end -}}
{{- $read := dict "root" $root "mounts" $readable "remedy" "start it with /data/ and set volumes.data" -}}
{{- $write := dict "root" $root "mounts" $writable "writes" true "remedy" "start it with /labels/ and set volumes.labels" -}}

{{- range $name, $dataset := $config.datasets -}}
  {{- if not (kindIs "map" $dataset) }}{{ fail (printf "dataset %q in config needs an input_path" $name) }}{{ end -}}
  {{- range $list := toStrings (coalesce $dataset.input_path $dataset.inputPath) -}}
    {{- /* A later piece without a slash at its start may be the rest of a name with a comma. */ -}}
    {{- range $position, $path := splitList "," $list -}}
      {{- if or (eq $position 0) (hasPrefix "/" (trim $path)) -}}
        {{- include "ladle.checkPath" (list $read (printf "input_path of dataset %q" $name) (trim $path) $several) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- with coalesce $dataset.labels_dir $dataset.labelsDir -}}
    {{- include "ladle.checkPath" (list $write (printf "labels_dir of dataset %q" $name) (toString .) $several) -}}
  {{- end -}}
{{- end -}}
{{- range $name, $path := $config.assets -}}
  {{- include "ladle.checkPath" (list $read (printf "asset %q" $name) (toString $path) $several) -}}
{{- end -}}
{{- with $values.indexDir }}{{ include "ladle.checkPath" (list $write "indexDir" . $several) }}{{ end -}}

{{- if and $several $volumes.cache.persistentVolumeClaim -}}
  {{- include "ladle.checkShared" (list $root "volumes.cache" $volumes.cache true) -}}
{{- end -}}
{{- if and $splitJob (not $values.indexDir) -}}
  {{- fail "each of the indexing Job's pods would read all the data; set indexDir, or indexJob.pods to 1" -}}
{{- end -}}
{{- if and $values.indexJob.enabled (not $values.indexDir) (not (include "ladle.outlivesNode" $volumes.cache)) -}}
  {{- fail "the indexing Job's result would not reach the servers; set indexDir, or make volumes.cache a shared volume" -}}
{{- end -}}
{{- end -}}

{{/* The kubelet mounts a claim once for a pod, and then waits for ever for its second volume. */}}
{{- define "ladle.checkClaims" -}}
{{- $volumeOf := dict -}}
{{- range $volume := include "ladle.volumes" . | fromYamlArray -}}
  {{- with dig "persistentVolumeClaim" "claimName" "" $volume -}}
    {{- if hasKey $volumeOf . -}}
      {{- fail (printf "the volumes %q and %q are both the claim %q, so no pod would start; give each its own claim, or mount one of extraVolumes twice" (get $volumeOf .) $volume.name .) -}}
    {{- end -}}
    {{- $_ := set $volumeOf . $volume.name -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes (list ACCESS WHAT PATH SEVERAL), with $read or $write from above. */}}
{{- define "ladle.checkPath" -}}
{{- $access := index . 0 -}}
{{- $what := printf "%s is %q" (index . 1) (index . 2) -}}
{{- if not (regexMatch "^(s3|gs)://" (index . 2)) -}}
  {{- $volume := dict -}}
  {{- range $folder, $source := $access.mounts -}}
    {{- if hasPrefix (print $folder "/") (print (clean (index $ 2)) "/") }}{{ $volume = $source }}{{ end -}}
  {{- end -}}
  {{- if not $volume -}}
    {{- fail (printf "%s, which is in no %svolume; %s, or use a bucket" $what (ternary "writable " "" (hasKey $access "writes")) $access.remedy) -}}
  {{- end -}}
  {{- if and $access.writes (or (hasKey $volume "emptyDir") (hasKey $volume "ephemeral")) -}}
    {{- fail (printf "%s, which would be deleted with the pod; use a ReadWriteMany claim or a bucket" $what) -}}
  {{- end -}}
  {{- if index . 3 }}{{ include "ladle.checkShared" (list $access.root $what $volume $access.writes) }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* Not empty if pods on other nodes may see what is written to this volume source. */}}
{{- define "ladle.outlivesNode" -}}
{{- if omit (. | default dict) "name" "emptyDir" "ephemeral" "hostPath" }}true{{ end -}}
{{- end -}}

{{/*
Takes (list $ WHAT VOLUME WRITES), for a volume of several servers. A claim's access modes are known
only when Helm can ask the cluster. Pods that are held to one node can share anything.
*/}}
{{- define "ladle.checkShared" -}}
{{- $root := index . 0 -}}
{{- $volume := index . 2 -}}
{{- $writes := index . 3 -}}
{{- $shared := or (not $writes) (include "ladle.outlivesNode" $volume) -}}
{{- with $volume.persistentVolumeClaim -}}
  {{- with lookup "v1" "PersistentVolumeClaim" $root.Release.Namespace (required "a persistentVolumeClaim needs a claimName" .claimName) -}}
    {{- $modes := .spec.accessModes -}}
    {{- $shared = or (has "ReadWriteMany" $modes) (and (not $writes) (has "ReadOnlyMany" $modes)) -}}
  {{- end -}}
{{- end -}}
{{- if not (or $shared (hasKey ($root.Values.nodeSelector | default dict) "kubernetes.io/hostname")) -}}
  {{- $remedy := "use a ReadWriteMany claim or a bucket, or set replicas=1 and autoscaling.enabled=false, or give a nodeSelector for kubernetes.io/hostname" -}}
  {{- fail (printf "%s, and replicas on different nodes cannot share that volume; %s" (index . 1) $remedy) -}}
{{- end -}}
{{- end -}}

{{- define "ladle.checkTrainer" -}}
{{- $values := (first .).Values -}}
{{- $trainer := $values.trainer -}}
{{- $pipelines := (last .).pipelines | default dict -}}
{{- if not $trainer.image -}}
  {{- fail "trainer.image is required: one with PyTorch, torchvision and Ladle's Python client" -}}
{{- end -}}
{{- if not (include "ladle.outlivesNode" $trainer.checkpoints) -}}
  {{- fail "the trained model would be lost with its pod or node; set trainer.checkpoints to a ReadWriteMany claim" -}}
{{- end -}}
{{- if not (hasKey $pipelines $trainer.pipeline) -}}
  {{- fail (printf "trainer.pipeline is %q; choose one of the config's: %s" $trainer.pipeline (keys $pipelines | sortAlpha | join ", ")) -}}
{{- end -}}
{{- $rows := dig $trainer.pipeline "global_batch_size" 0 $pipelines | int -}}
{{- if mod $rows $trainer.ranks -}}
  {{- fail (printf "trainer.ranks must divide the pipeline's global_batch_size, %d" $rows) -}}
{{- end -}}
{{- if and $values.security.clientCaSecret (not $trainer.certSecret) -}}
  {{- fail "the servers ask for a client certificate; set trainer.certSecret" -}}
{{- end -}}
{{- end -}}
