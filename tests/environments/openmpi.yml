# Open MPI 5, beside Debian's 4.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openmpi=5
