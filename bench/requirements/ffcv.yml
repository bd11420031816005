# FFCV has no wheel, and compiles against OpenCV 4 and libjpeg-turbo.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - gxx=16
  - pkg-config=0.29
  - libjpeg-turbo=3.2
  - opencv=4.13=headless*
  - numba=0.68
  - pytorch-cpu=2.10
  - torchvision
  - psutil
  - tqdm
  - pip
  - setuptools
