# Soft Teacher (Xu et al., 2021), for eight GPUs: each gets one labeled image and four of the pool.
# The teacher's boxes go from its view to the student's by strong_transform @ inv(weak_transform).
datasets:
  coco:
    input_path: coco/annotations/instances_train2017.json
    image_path: "coco/train2017/{file_name}"
  pool: {input_path: coco/unlabeled2017}
pipelines:
  train:
    global_batch_size: 40
    layout: chw
    channels: bgr
    sources:
      - {dataset: coco, views: [labeled]}
      - {dataset: pool, unlabeled: true, data_ratio: 4, views: [weak, strong]}
    detection: {box_format: xyxy}
    pad_batch: {multiple: 32}
    views:
      labeled:
        transforms:
          - &resize
            random_resize:
              {shorter_side: [400, 1200], max_size: 1333, variant: mmdetection, antialias: false}
          - random_flip
          - soft_teacher_augment
          - &normalize
            normalize: {mean: [103.53, 116.28, 123.675], std: [1, 1, 1]}
      weak:
        transforms: [*resize, random_flip, *normalize]
      strong:
        transforms: [*resize, random_flip, soft_teacher_augment: {strong: true}, *normalize]
