# The presets of torchvision's references/detection. Its models normalise for themselves, so the
# images go from 0 to 1. Under `pad_batch`, `image_size` tells each one's own height and width.
datasets:
  coco:
    input_path: coco/annotations/instances_train2017.json
    image_path: "coco/train2017/{file_name}"
pipelines:
  multiscale:
    global_batch_size: 16
    layout: chw
    sources: [dataset: coco]
    detection: {box_format: xyxy}
    pad_batch: {multiple: 32}
    transforms:
      - random_shortest_size:
          min_size: [480, 512, 544, 576, 608, 640, 672, 704, 736, 768, 800]
          max_size: 1333
      - random_flip
      - sanitize_boxes
      - normalize: {mean: [0, 0, 0], std: [255, 255, 255]}
  lsj:
    global_batch_size: 16
    layout: chw
    sources: [dataset: coco]
    detection: {box_format: xyxy}
    transforms:
      - scale_jitter: {size: 1024, scale: [0.1, 2]}
      - fixed_size_crop: {size: 1024, fill: [123, 117, 104]}
      - random_flip
      - sanitize_boxes
      - normalize: {mean: [0, 0, 0], std: [255, 255, 255]}
  ssd:
    global_batch_size: 16
    layout: chw
    sources: [dataset: coco]
    detection: {box_format: xyxy}
    transforms:
      - random_photometric_distort: {pillow_hue: true}
      - random_zoom_out: {fill: [123, 117, 104]}
      - random_iou_crop
      - resize: {size: 300, antialias: false} # The preset leaves this to the model.
      - random_flip
      - sanitize_boxes
      - normalize: {mean: [0, 0, 0], std: [255, 255, 255]}
