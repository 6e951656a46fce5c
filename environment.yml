# Everything needed to build, test and lint without root. scripts/build installs it into
# .cache/conda when apt cannot be used.
name: ringrun
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx
  - cmake>=3.22
  - ninja
  - pkg-config
  - catch2
  - cli11
  - fmt
  - libboost-devel>=1.81
  - libsodium
  - nlohmann_json
  - rapidjson
  - yaml-cpp
  - yaml-cpp-static
  - zlib
  - python>=3.10
  - pytest>=7
  - openssh
  - clang-format=22
  - clang-tools=22
  - shellcheck
