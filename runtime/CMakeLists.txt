# Everything behind the C API. The unit tests link this directly.
add_library(ringrun_runtime STATIC
  communicator.cpp failure.cpp group.cpp job.cpp mismatch.cpp monitor.cpp signature.cpp
  collectives/across_hosts.cpp collectives/adasum.cpp collectives/collectives.cpp
  collectives/integer_average.cpp collectives/opening.cpp collectives/within_host.cpp
  reduce/reduction.cpp
  transport/alarm.cpp transport/arena.cpp transport/listener.cpp transport/processors.cpp
  transport/shared_buffers.cpp
  transport/shared_heap.cpp transport/shared_memory.cpp transport/switchboard.cpp transport/tcp.cpp)
target_include_directories(ringrun_runtime PUBLIC include)
target_link_libraries(ringrun_runtime PUBLIC ringrun_rendezvous)

# Compiles the reduction kernels for one instruction set, given by the remaining arguments.
function(ringrun_add_kernels name)
  add_library(ringrun_kernels_${name} OBJECT reduce/kernels.cpp)
  target_include_directories(ringrun_kernels_${name} PRIVATE include)
  target_compile_definitions(ringrun_kernels_${name} PRIVATE
    RINGRUN_KERNEL_FINDER=find_${name}_kernel)
  target_compile_options(ringrun_kernels_${name} PRIVATE
    -O3 -fno-tree-vectorize -ffp-contract=off -Wno-psabi ${ARGN})
  target_sources(ringrun_runtime PRIVATE $<TARGET_OBJECTS:ringrun_kernels_${name}>)
endfunction()

ringrun_add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  ringrun_add_kernels(avx2 -mavx2 -mf16c)
  ringrun_add_kernels(avx512 -mavx512bw -mavx512dq -mavx512vl -mf16c)
endif()

add_subdirectory(engine)
add_subdirectory(gpu)
add_subdirectory(trace)

# The C API, for the shared library and for the programs that carry a copy of it.
add_library(ringrun_api OBJECT
  api/blocking.cpp api/cuda.cpp api/elastic.cpp api/engine.cpp api/shared.cpp api/trace.cpp)
target_compile_definitions(ringrun_api PRIVATE RINGRUN_VERSION="${PROJECT_VERSION}")
target_link_libraries(ringrun_api PUBLIC ringrun_engine ringrun_meeting)

add_library(ringrun_shared SHARED)
add_library(ringrun::ringrun ALIAS ringrun_shared)
target_include_directories(ringrun_shared PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(ringrun_shared INTERFACE cxx_std_20)
target_link_libraries(ringrun_shared PRIVATE ringrun_api ringrun_gpu)
# Never unloaded, since it registers handlers for fork and exit.
target_link_options(ringrun_shared PRIVATE LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(ringrun_shared PROPERTIES
  OUTPUT_NAME ringrun
  EXPORT_NAME ringrun
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
ringrun_link_self_contained(ringrun_shared)

include(install.cmake)
