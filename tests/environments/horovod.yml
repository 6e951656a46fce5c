# The real Horovod, built for MPICH, as a peer.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - horovod=0.28.1
  - mpi4py
  - pytorch=*=cpu*
  - scikit-learn
