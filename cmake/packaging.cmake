# What is installed, and CPack's tarball and Debian package.

# All that an installation needs built.
add_custom_target(product)
add_dependencies(product ringrun_command ringrun_shared ringrun-bench ringrun-report manual)

set(RINGRUN_NOTICES "" CACHE FILEPATH "The licences of the libraries that are linked in")
if(SKBUILD)
  install(FILES ${RINGRUN_NOTICES} DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
  return()
endif()
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE ${RINGRUN_NOTICES} TYPE DOC)
install(DIRECTORY docs TYPE DOC)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_FILE_NAME ringrun-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_layout.cmake)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The ringrun project")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "ringrun starts a job on many hosts, says why it failed, and leaves nothing running.
This package has the programs, and libringrun with its headers.")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS openssh-client)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
include(CPack)
