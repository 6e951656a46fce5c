# Everything needed to build, test and lint without root. scripts/build installs it into
# .cache/conda when apt cannot be used, and scripts/package builds the releases with it.
name: ringrun
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=14 # The newest that CUDA 12 accepts.
  - sysroot_linux-64=2.28 # The oldest C library on which the programs then run.
  - binutils
  - cmake>=3.22
  - ninja
  - pkg-config
  - catch2
  - cli11
  - fmt
  - libboost-devel>=1.81
  - libsodium=1.0.18 # Later packages have no libsodium.a, and the launcher must need only libc.
  - nlohmann_json
  - rapidjson
  - yaml-cpp-static
  - zlib
  - python=3.12
  - pytest>=7
  - openssh
  - clang-format=22
  - clang-tools=22
  - shellcheck
