# Everything that builds, tests and lints Ladle. `./dev` creates it in .dev/env.
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - gxx=15.3
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config=0.29
  - patchelf=0.19
  # Libraries. gRPC, Protobuf, Abseil, OpenCV, Arrow and the clouds' SDKs pin each other: move them together.
  - libgrpc=1.78.1
  - libprotobuf=6.33.5
  - libabseil=20260107
  - libopencv=4.13=headless*
  - libarrow=23
  - libparquet=23
  - aws-sdk-cpp=1.11
  - libgoogle-cloud-storage-devel=3.3
  - libavif=1.4
  - libwebp-base=1.6
  - libjpeg-turbo=3.2
  - libdeflate=1.25
  - libhwy=1.4
  - libcrc32c=1.1
  - libpng=1.6
  - libtiff=4.7
  - libzip=1.11
  - pugixml=1.15
  - simdjson=4.6
  - xxhash=0.8
  - yaml-cpp=0.8
  - brotli=1.2
  - snappy=1.2
  - zstd=1.5
  - cli11=2.6
  - openssl=3
  - prometheus-cpp=1.3
  - zlib-ng=2.3
  - zlib=1.3  # prometheus-cpp's CMake package looks for its headers
  # The Python client
  - python=3.12
  - grpcio=1.78.1
  - protobuf=6.33.5
  - numpy=2.5
  - ml_dtypes=0.5
  # Tests, benchmarks and linters
  - gtest=1.17
  - gmock=1.17
  - benchmark=1.9
  - pytest=9.1
  - pytest-xdist=3.8
  - pillow=12.3
  - pyarrow-core=23
  - pyyaml
  - google-crc32c
  - psutil=7.2
  - grpcurl=1.9.3
  - curl
  - minio-server
  - clang-format=22.1
  - clang-tools=22.1
  - clang-22=22.1  # for the sanitizers and fuzzers, and the headers that clang-tidy needs
  - ruff=0.16
  - mypy=1.20
  - types-protobuf
  - pip
  - wheel
