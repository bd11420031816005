# UniMatch V2 (Yang et al., 2025). The pool's three views share one geometry, and `weak_mask` is 255
# on their padding. The trainer pastes the reversed batch where `strong_1_cutmix` and
# `strong_2_cutmix` are true, into the images and the teacher's labels alike.
datasets:
  # For one of UniMatch's lists of images and masks:
  # {input_path: labeled.txt, image_path: "voc/{path}", mask_path: "voc/{mask}"}
  labeled: {input_path: images/train, mask_path: "masks/train/{stem}.png"}
  pool: {input_path: images/unlabeled}
pipelines:
  train:
    global_batch_size: 32
    num_classes: 21
    layout: chw
    sources:
      - {dataset: labeled, views: [labeled]}
      - {dataset: pool, unlabeled: true, views: [weak, strong_1, strong_2]}
    segmentation: {}
    transforms:
      - random_rescale: {scale: [0.5, 2]}
      - pad_if_smaller: {size: 518}
      - random_crop: {size: 518}
      - random_flip
    views:
      labeled: &plain
        transforms:
          - &normalize
            normalize: {mean: [123.675, 116.28, 103.53], std: [58.395, 57.12, 57.375]}
      weak: *plain
      strong_1: &strong
        transforms:
          - random_apply:
              probability: 0.8
              transforms:
                - torchvision_color_jitter:
                    {brightness: 0.5, contrast: 0.5, saturation: 0.5, hue: 0.25, pillow_hue: true}
          - random_grayscale: {probability: 0.2}
          - random_apply: {probability: 0.5, transforms: [pillow_gaussian_blur]}
          - *normalize
      strong_2: *strong
    batch_transforms:
      - cutmix_box: {field: strong_1, as_mask: true}
      - cutmix_box: {field: strong_2, as_mask: true}
