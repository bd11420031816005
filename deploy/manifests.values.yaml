# What render.sh makes the plain manifests from.
image: ladle:0.1.0
config: |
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
volumes:
  data: {persistentVolumeClaim: {claimName: ladle-data}}
  labels: {persistentVolumeClaim: {claimName: ladle-labels}}
indexDir: /labels/indexes
indexJob: {enabled: true}
security: {tlsSecret: ladle-tls, tokenSecret: ladle-token, writeTokenSecret: ladle-write-token}
monitoring: {serviceMonitor: true, alerts: true}
trainer:
  enabled: true
  image: ladle-trainer:0.1.0
  checkpoints: {persistentVolumeClaim: {claimName: ladle-checkpoints}}
