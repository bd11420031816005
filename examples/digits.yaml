# The pipelines of self_training.py, fixmatch.py and distillation.py. digits.py writes the shards beside
# a copy of this.
datasets:
  labeled: {input_path: labeled.tfrecord}
  pool: {input_path: pool.tfrecord, labels_dir: labels}  # the same images, without labels
  test: {input_path: test.tfrecord}

pipelines:
  student:
    global_batch_size: 64
    num_classes: 10
    layout: chw
    channels: gray
    soft_targets: {temperature: 0.5}
    sources:
      - dataset: labeled
        labels: &few {subset_per_class: 3}
      - dataset: pool
        data_ratio: 0  # until there is a teacher
        labels: {min_confidence: 0.6, per_class: 100, balance: true}
    transforms:
      - &resize {resize: {size: 16}}
      - &shift {random_crop: {size: 16, padding: 1}}
      - &distort
        torchvision_rand_augment: {num_ops: 1, magnitude: 9, interpolation: linear}
      - &cutout {cutout: {size: 5, fill: 0}}
      - &normalize {normalize: {mean: 78, std: 96}}

  fixmatch:
    global_batch_size: 80
    num_classes: 10
    layout: chw
    channels: gray
    sources:
      - {dataset: labeled, labels: *few, views: [weak]}
      - {dataset: pool, data_ratio: 4, unlabeled: true}
    transforms: [*resize]
    views:
      weak: {transforms: [*shift, *normalize]}
      strong: {transforms: [*shift, *distort, *cutout, *normalize]}

  crops:
    global_batch_size: 64
    num_classes: 10
    layout: chw
    channels: gray
    soft_targets: {}
    sources: [dataset: labeled]
    transforms:
      - *resize
      - random_resized_crop: {size: 16, scale: [0.3, 1]}
      - *distort
      - *normalize

  score: &evaluation
    is_training: false
    global_batch_size: 256
    num_classes: 10
    layout: chw
    channels: gray
    sources: [{dataset: pool, unlabeled: true}]
    transforms: [*resize, *normalize]

  test:
    <<: *evaluation
    sources: [dataset: test]
