target_sources(ringrun_runtime PRIVATE
  local_collector.cpp meter.cpp recorder.cpp tracer.cpp track.cpp uplink.cpp)
target_link_libraries(ringrun_runtime PUBLIC ringrun_collector)

# NVTX is a header of the CUDA toolkit's. It loads a profiler's library only if there is one.
find_package(CUDAToolkit QUIET)
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(CUDAToolkit_FOUND AND NVTX_INCLUDE_DIR)
  target_sources(ringrun_runtime PRIVATE nvtx.cpp)
  target_include_directories(ringrun_runtime SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
  target_link_libraries(ringrun_runtime PRIVATE ${CMAKE_DL_LIBS})
else()
  target_sources(ringrun_runtime PRIVATE no_nvtx.cpp)
endif()
