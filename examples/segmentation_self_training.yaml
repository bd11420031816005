# segmentation_self_training.py draws the scenes beside a copy of this.
datasets:
  labeled: {input_path: labeled/images, mask_path: "labeled/masks/{stem}.png"}
  pool: {input_path: pool/images, labels_dir: labels}  # it has no masks
  test: {input_path: test/images, mask_path: "test/masks/{stem}.png"}

pipelines:
  student:
    global_batch_size: 16
    num_classes: 11
    layout: chw
    channels: gray
    segmentation: {}
    sources:
      - dataset: labeled
      - dataset: pool
        data_ratio: 0  # until there is a teacher
        labels: {min_confidence: 0.5}
    transforms:
      - random_affine:
          {degrees: 12, translate: [0.1, 0.1], scale: [0.85, 1.15], shear_x: 12, interpolation: linear}
      - &normalize {normalize: {mean: 60, std: 80}}

  score: &evaluation
    is_training: false
    global_batch_size: 100
    num_classes: 11
    layout: chw
    channels: gray
    segmentation: {}
    sources: [{dataset: pool, unlabeled: true}]
    transforms: [{resize: {size: 32}}, *normalize]

  test:
    <<: *evaluation
    sources: [dataset: test]
