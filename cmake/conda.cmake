# Where scripts/build has had to install environment.yml, `pip install .` builds with that too,
# unless CMAKE_PREFIX_PATH names another place.

set(conda_prefix ${CMAKE_CURRENT_SOURCE_DIR}/.cache/conda)
if(SKBUILD AND EXISTS ${conda_prefix}/environment.yml AND NOT DEFINED ENV{CMAKE_PREFIX_PATH})
  set(ENV{CC} ${conda_prefix}/bin/gcc)
  set(ENV{CXX} ${conda_prefix}/bin/g++)
  list(APPEND CMAKE_PREFIX_PATH ${conda_prefix})
endif()
