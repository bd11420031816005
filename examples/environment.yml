# What the examples and tests/frameworks need. `./dev example` creates it in .dev/examples.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.10
  - lightning=2.6
  - torchdata=0.11
  - tensorflow-cpu=2.19
  - jax=0.9
  - jaxlib=0.9=cpu*
  - scikit-learn  # ships the digits
  - timm=1.0
  - google-crc32c
  - grpcio
  - protobuf
  - pytest
