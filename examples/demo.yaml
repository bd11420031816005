# The demo's config. examples/demo.py copies it beside the shards that it generates.
datasets:
  labeled:
    input_path: labeled-*.tfrecord
  pseudo:
    input_path: pseudo-*.tfrecord
    labels_dir: pseudo-labels

pipelines:
  train:
    global_batch_size: 32
    num_classes: 8
    seed: 1
    sources:
      - dataset: labeled
      - dataset: pseudo
        data_ratio: 3  # 8 labeled and 24 pseudo-labeled rows in every batch
    transforms:
      - random_resized_crop: {size: [224, 224], scale: [0.4, 1]}
      - random_flip: {}
      - rand_augment: {num_layers: 2, magnitude: 7}
      - normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}

  eval:
    global_batch_size: 32
    num_classes: 8
    is_training: false
    dtype: uint8
    sources:
      - dataset: labeled
    transforms:
      - center_crop: {fraction: 0.875}
      - resize: {size: [224, 224]}
