add_library(ringrun_simulation STATIC simulation.cpp)
target_link_libraries(ringrun_simulation PUBLIC ringrun_launcher)

ringrun_add_unit_test(launcher SOURCES adapters_test.cpp job_test.cpp parts_test.cpp recovery_test.cpp LIBRARIES ringrun_simulation)

# Prints how the job's state machine and the rendezvous grow with the number of hosts.
add_executable(ringrun_scale ${PROJECT_SOURCE_DIR}/bench/scale.cpp)
target_link_libraries(ringrun_scale PRIVATE ringrun_simulation)
set_target_properties(ringrun_scale PROPERTIES
  OUTPUT_NAME scale RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
