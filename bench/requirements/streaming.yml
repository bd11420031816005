# Mosaic Streaming needs an older NumPy than the other PyTorch peers have.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - numpy=2.1
  - pytorch-cpu=2.10
  - torchvision
  - psutil
  - pip
