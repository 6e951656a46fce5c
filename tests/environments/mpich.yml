# MPICH 5, beside Debian's 4.0 and the 4.3 that Horovod brings.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mpich=5
