# The server's image, with its tag, as built from the Dockerfile. Required.
image: ""
# Names of Secrets.
imagePullSecrets: []

# The text of Ladle's config file: `--set-file config=config.yaml`. Required. Its paths are in
# buckets, or absolute and in the volumes below. Running servers take up a change by themselves.
config: ""

# Each is a Kubernetes volume source, such as {persistentVolumeClaim: {claimName: imagenet}}.
volumes:
  # At /data, read-only.
  data: {}
  # At /labels, for `labels_dir` and `indexDir`. Several replicas need ReadWriteMany. It may be the
  # claim of `data`, whose files then show in both places.
  labels: {}
  # At /cache. By default each pod has its own, on its node's disk.
  cache: {}
# On the node's disk a pod requests a little more, as ephemeral storage. The default is small enough
# for two pods on a 20 GiB node, and for GKE Autopilot's 10 GiB a pod. Raise it for bucket data.
cacheGiB: 6
# A bucket path, or a folder in /labels, through which pods share their record indexes.
indexDir: ""
# Runs `ladle index` before each install and upgrade, which wait for it. Needs `indexDir`, or a
# shared `volumes.cache`.
indexJob:
  enabled: false
  # They share the shards out through `indexDir`.
  pods: 1

# With autoscaling, the fewest.
replicas: 2
autoscaling:
  enabled: true
  maxReplicas: 8
  # Of the requested CPU.
  targetCpuPercent: 70
# A server has a worker for each CPU requested, and a budget of three quarters of the memory limit.
resources:
  requests: {cpu: 4}
  limits: {memory: 8Gi}

# The chart makes each of the first three Secrets that is not named here, once.
security:
  # Holds tls.crt and tls.key for the Service's name, and ca.crt for the example trainer.
  tlsSecret: ""
  # Holds `token`: those that may read, one a line.
  tokenSecret: ""
  # Holds `token`: those that may also write and delete labels.
  writeTokenSecret: ""
  # Holds ca.crt. Clients then need a certificate that it signed.
  clientCaSecret: ""
  # False lets such a certificate read without a token.
  requireToken: true
  # No TLS and no tokens: any pod that reaches the port can read the data and change labels.
  insecure: false

# Each list holds NetworkPolicy peers. An empty one admits nobody.
networkPolicy:
  enabled: true
  trainers:
    - podSelector: {}
  scrapers:
    - podSelector: {}
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Added to all three, for the selectors of your Prometheus.
  labels: {}

# For a cluster whose pods are scraped over IPv6. The gRPC ports take both families anyway.
ipv6: false
drainSeconds: 20
logFormat: json
# Further flags of `ladle serve`, such as --max-streams=256.
extraArgs: []

# These apply to the servers and the indexing Job. The first three give a bucket's credentials.
serviceAccountName: ""
env: []
envFrom: []
extraVolumes: []
extraVolumeMounts: []
# The example trainer uses it too.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

# An example: files/train.py as an indexed Job, with a pod for each rank.
trainer:
  enabled: false
  # With PyTorch, torchvision and Ladle's Python client.
  image: ""
  pipeline: train
  ranks: 8
  # Such as --model=resnet50, --steps=450000 and --learning-rate=0.1.
  args: []
  # A volume source that all ranks can mount. A restarted Job goes on from what it finds there.
  checkpoints: {}
  # Holds tls.crt and tls.key, for servers with `clientCaSecret`.
  certSecret: ""
  resources:
    requests: {cpu: 2, memory: 8Gi}
    limits: {nvidia.com/gpu: 1}
  nodeSelector: {}
  tolerations: []
