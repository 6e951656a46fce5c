# System libraries. Compiled ones are linked statically where the system has an archive.

find_package(Threads REQUIRED)
find_package(Boost 1.81 CONFIG QUIET)
find_package(fmt QUIET)
find_package(nlohmann_json 3 QUIET)
find_package(CLI11 QUIET)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h)

function(ringrun_find_library name header)
  find_path(${name}_INCLUDE_DIR ${header})
  find_library(${name}_LIBRARY NAMES lib${name}.a ${name})
  if(${name}_INCLUDE_DIR AND ${name}_LIBRARY)
    set(${name}_FOUND TRUE PARENT_SCOPE)
    add_library(system::${name} UNKNOWN IMPORTED)
    set_target_properties(system::${name} PROPERTIES
      IMPORTED_LOCATION ${${name}_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE_DIR})
  endif()
endfunction()

ringrun_find_library(sodium sodium.h)
ringrun_find_library(yaml-cpp yaml-cpp/yaml.h)
ringrun_find_library(z zlib.h)

# One message names all that is missing, since under pip every attempt starts from nothing.
function(ringrun_need found name debian_package)
  if(NOT ${found})
    set(missing ${missing} ${name} PARENT_SCOPE)
    set(missing_packages ${missing_packages} ${debian_package} PARENT_SCOPE)
  endif()
endfunction()

ringrun_need(Boost_FOUND "Boost 1.81 or later" libboost-dev)
ringrun_need(fmt_FOUND fmt libfmt-dev)
ringrun_need(nlohmann_json_FOUND nlohmann/json nlohmann-json3-dev)
ringrun_need(CLI11_FOUND CLI11 libcli11-dev)
ringrun_need(RAPIDJSON_INCLUDE_DIR RapidJSON rapidjson-dev)
ringrun_need(sodium_FOUND libsodium libsodium-dev)
ringrun_need(yaml-cpp_FOUND yaml-cpp libyaml-cpp-dev)
ringrun_need(z_FOUND zlib zlib1g-dev)
if(missing)
  list(JOIN missing ", " missing)
  list(JOIN missing_packages " " missing_packages)
  if(NOT Boost_FOUND)
    string(APPEND missing_packages "\nOn Debian 12, write libboost1.81-dev for libboost-dev.")
  endif()
  message(FATAL_ERROR "ringrun cannot be built without: ${missing}.\n"
    "In a checkout, scripts/build installs them, with or without root. Or, on Debian or Ubuntu:\n"
    "  sudo apt install ${missing_packages}")
endif()
