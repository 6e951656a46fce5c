# The GPU back end. The toolkit is needed only to build: nothing links to CUDA or NCCL.
# -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON builds as if there were none.

add_library(ringrun_gpu STATIC backend.cpp)
target_link_libraries(ringrun_gpu PUBLIC ringrun_runtime)

find_package(CUDAToolkit 12.1 QUIET)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES include)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT NCCL_INCLUDE_DIR)
  message(STATUS "GPU support is off: it needs the CUDA toolkit, 12.1 or later, and nccl.h")
  target_sources(ringrun_gpu PRIVATE no_backend.cpp)
  return()
endif()
message(STATUS "GPU support is on, with CUDA ${CUDAToolkit_VERSION}")

add_library(ringrun_cuda_headers INTERFACE)
target_include_directories(ringrun_cuda_headers SYSTEM INTERFACE
  ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})

# Devices, streams and memory, which ringrun-bench needs too.
add_library(ringrun_cuda STATIC device.cpp driver.cpp shared_library.cpp)
target_link_libraries(ringrun_cuda PUBLIC ringrun_common ringrun_cuda_headers ${CMAKE_DL_LIBS})

# Machine code for every GPU generation that this nvcc knows, and PTX for later ones. Those before
# Volta cannot take the kernel's long argument.
execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} --list-gpu-arch OUTPUT_VARIABLE known)
string(REGEX MATCHALL "compute_(7[05]|[89]0|1[0-9]0)" generations "${known}")
list(SORT generations COMPARE NATURAL)
list(GET generations -1 newest)
list(TRANSFORM generations REPLACE "compute_(.+)" "-gencode=arch=compute_\\1,code=sm_\\1")

# In conda's layout, CUDAToolkit_BIN_DIR has only a link to nvcc.
cmake_path(GET CUDAToolkit_NVCC_EXECUTABLE PARENT_PATH beside_nvcc)
find_program(BIN2C_PROGRAM bin2c HINTS ${beside_nvcc} ${CUDAToolkit_BIN_DIR} REQUIRED)

# No host code comes of it, so the host compiler's version does not matter.
add_custom_command(OUTPUT kernel_image.c
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} kernel.cu --fatbin -std=c++20 --expt-relaxed-constexpr
    ${generations} -gencode=arch=${newest},code=${newest} --threads 0
    -allow-unsupported-compiler -Wno-deprecated-gpu-targets -Xfatbin=-compress-all
    -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/runtime/include
    -o ${CMAKE_CURRENT_BINARY_DIR}/kernel.fatbin
  COMMAND ${BIN2C_PROGRAM} --const --type longlong --name kRingrunKernelImage
    ${CMAKE_CURRENT_BINARY_DIR}/kernel.fatbin > ${CMAKE_CURRENT_BINARY_DIR}/kernel_image.c
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS kernel.cu kernel.hpp conversion.hpp ../reduce/kernels.hpp
  COMMENT "Compiling the pack kernel")

target_sources(ringrun_gpu PRIVATE
  adasum.cpp bootstrap.cpp collectives.cpp nccl.cpp nccl_backend.cpp nccl_communicator.cpp
  packer.cpp pipeline.cpp plan.cpp staging.cpp stopwatch.cpp turn.cpp watchdog.cpp workspace.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/kernel_image.c)
set_target_properties(ringrun_gpu PROPERTIES C_VISIBILITY_PRESET hidden)
target_link_libraries(ringrun_gpu PUBLIC ringrun_cuda)
