add_executable(engine_bench workers/engine.cpp)
target_link_libraries(engine_bench PRIVATE ringrun::ringrun)

if(TARGET ringrun_cuda)
  add_executable(gpu_bench workers/gpu.cpp)
  target_link_libraries(gpu_bench PRIVATE ringrun_api ringrun_gpu)
  ringrun_link_self_contained(gpu_bench)
endif()

add_executable(timeline_bench workers/timeline.cpp)
target_link_libraries(timeline_bench PRIVATE ringrun::ringrun)
