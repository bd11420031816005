# Rendered from the chart by deploy/render.sh, for the namespace ladle.
---
# Source: ladle/templates/index-job.yaml
# The Job runs before the servers' ConfigMap exists or changes, so it has its own.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ladle-index
  labels:
    app.kubernetes.io/name: ladle
    app.kubernetes.io/instance: "ladle"
    app.kubernetes.io/component: index
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation
data:
  config.yaml: |
    datasets:
      imagenet: {input_path: /data/imagenet/train-*, label_offset: -1}
      pool: {input_path: /data/pool/*, labels_dir: /labels/pool}
    pipelines:
      train:
        global_batch_size: 256
        num_classes: 1000
        sources: [{dataset: imagenet}]
        transforms:
          - random_resized_crop: {size: 224}
          - random_flip
          - normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
---
# Source: ladle/templates/index-job.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: ladle-index
  labels:
    app.kubernetes.io/name: ladle
    app.kubernetes.io/instance: "ladle"
    app.kubernetes.io/component: index
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  backoffLimit: 3
  # Status 1 is a verdict on the config or the data, which another try would repeat.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {containerName: ladle, operator: In, values: [1]}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ladle
        app.kubernetes.io/instance: "ladle"
        app.kubernetes.io/component: index
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      restartPolicy: Never
      containers:
        - name: ladle
          args:
            - index
            - /etc/ladle/config/config.yaml
            - --threads=$(REQUESTED_CPUS)
            - --cache-dir=/cache
            - --cache-bytes=6GiB
            - "--index-dir=/labels/indexes"
            # Seek points stay in the cache, which the servers do not share.
            - --records-only
          image: "ladle:0.1.0"
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 8Gi
            requests:
              cpu: 4
              ephemeral-storage: 7Gi
          env:
            - name: REQUESTED_CPUS
              valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: "1"}}
          volumeMounts:
            - {name: config, mountPath: /etc/ladle/config, readOnly: true}
            - {name: cache, mountPath: /cache}
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data, readOnly: true}
            - {name: labels, mountPath: /labels}
      volumes:
        - name: config
          configMap: {name: ladle-index}
        - name: tmp
          emptyDir: {}
        - name: cache
          emptyDir:
            sizeLimit: 7Gi
        - name: data
          persistentVolumeClaim:
            claimName: ladle-data
            readOnly: true
        - name: labels
          persistentVolumeClaim:
            claimName: ladle-labels


