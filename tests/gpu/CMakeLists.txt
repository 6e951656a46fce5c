ringrun_add_unit_test(no_gpu
  SOURCES no_backend_test.cpp ${PROJECT_SOURCE_DIR}/runtime/gpu/backend.cpp
    ${PROJECT_SOURCE_DIR}/runtime/gpu/no_backend.cpp
  LIBRARIES ringrun_api)

if(NOT TARGET ringrun_cuda)
  add_test(NAME gpu COMMAND ${CMAKE_COMMAND} -E echo "skipped: built without the CUDA toolkit")
  set_tests_properties(gpu PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

# Builds a stand-in as build/tests/fake-gpu/libNAME.so.VERSION, for LD_LIBRARY_PATH to find.
function(ringrun_add_fake name version)
  add_library(fake_${name} SHARED ${ARGN})
  target_include_directories(fake_${name} PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)
  target_link_libraries(fake_${name} PRIVATE ringrun_cuda_headers Threads::Threads)
  set_target_properties(fake_${name} PROPERTIES
    OUTPUT_NAME ${name}
    SOVERSION ${version}
    CXX_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake-gpu)
endfunction()

ringrun_add_fake(cuda 1 fake/devices.cpp fake/kernels.cpp fake/memory.cpp fake/streams.cpp)
ringrun_add_fake(nccl 2 fake/nccl.cpp fake/ring.cpp)
target_link_libraries(fake_nccl PRIVATE fake_cuda)
ringrun_add_fake(profiler 1 fake/profiler.cpp)

ringrun_add_unit_test(gpu
  SOURCES allocator_test.cpp engine_test.cpp faults_test.cpp harness.cpp order_test.cpp
    refusals_test.cpp results_test.cpp ../unit/engine/random_operation.cpp
  LIBRARIES ringrun_api ringrun_gpu ringrun_test_job ringrun_test_reference)
ringrun_link_self_contained(gpu_test)
add_dependencies(gpu_test fake_nccl)

find_library(NCCL_LIBRARY libnccl.so.2 HINTS ${NCCL_INCLUDE_DIR}/../lib ${CUDAToolkit_LIBRARY_DIR})
add_test(NAME gpu_real_nccl COMMAND gpu_test [nccl])
set_tests_properties(gpu_real_nccl PROPERTIES ENVIRONMENT RINGRUN_TEST_NCCL=${NCCL_LIBRARY})
if(NOT NCCL_LIBRARY)
  set_tests_properties(gpu_real_nccl PROPERTIES DISABLED ON)
endif()

add_test(NAME gpu_hardware COMMAND ${PROJECT_SOURCE_DIR}/scripts/test-gpu ${PROJECT_BINARY_DIR})
set_tests_properties(gpu_hardware PROPERTIES SKIP_RETURN_CODE 77)
