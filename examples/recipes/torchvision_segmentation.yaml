# The presets of torchvision's references/segmentation, as they are with --use-v2.
datasets:
  train: {input_path: images/train, mask_path: "masks/train/{stem}.png"}
  val: {input_path: images/val, mask_path: "masks/val/{stem}.png"}
pipelines:
  train:
    global_batch_size: 32
    num_classes: 21
    layout: chw
    sources: [dataset: train]
    segmentation: {nearest: corner}
    transforms:
      - random_resize: {shorter_side: [260, 1039]}
      - random_flip
      - pad_if_smaller: {size: 480}
      - random_crop: {size: 480}
      - &normalize
        normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
  val:
    is_training: false
    global_batch_size: 8
    num_classes: 21
    layout: chw
    sources: [dataset: val]
    segmentation: {nearest: corner}
    transforms:
      - resize: {size: 520}
      - *normalize
