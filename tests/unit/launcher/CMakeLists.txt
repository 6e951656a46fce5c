add_library(ringrun_simulation STATIC simulation.cpp)
target_link_libraries(ringrun_simulation PUBLIC ringrun_launcher)

ringrun_add_unit_test(launcher
  SOURCES adapters_test.cpp agent_link_test.cpp job_test.cpp parts_test.cpp recovery_test.cpp
  LIBRARIES ringrun_simulation)

add_executable(scale_bench ${PROJECT_SOURCE_DIR}/bench/workers/scale.cpp)
target_link_libraries(scale_bench PRIVATE ringrun_simulation)
