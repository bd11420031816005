# What the training examples need. `./dev example` creates it in .dev/examples.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.10
  - scikit-learn  # ships the digits
  - timm=1.0
  - google-crc32c
  - grpcio
  - protobuf
