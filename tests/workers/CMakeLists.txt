# Programs that the end-to-end tests run as ranks.
add_executable(runtime_worker runtime_worker.cpp)
target_link_libraries(runtime_worker PRIVATE ringrun::ringrun)

add_executable(engine_worker engine_worker.cpp)
target_link_libraries(engine_worker PRIVATE ringrun::ringrun)

add_executable(one_allreduce one_allreduce.c)
target_link_libraries(one_allreduce PRIVATE ringrun::ringrun)
set_target_properties(one_allreduce PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(one_allreduce PRIVATE -Wpedantic)

add_executable(collective_loop collective_loop.cpp)
target_link_libraries(collective_loop PRIVATE ringrun::ringrun ringrun_bench_timing)

add_executable(training_worker training_worker.cpp)
target_link_libraries(training_worker PRIVATE ringrun::ringrun)

add_executable(trace_worker trace_worker.cpp)
target_link_libraries(trace_worker PRIVATE ringrun::ringrun)

add_executable(elastic_worker elastic_worker.cpp)
target_link_libraries(elastic_worker PRIVATE ringrun::ringrun)

add_executable(campaign_worker campaign_worker.cpp)
target_link_libraries(campaign_worker PRIVATE ringrun::ringrun)

add_executable(soak_worker soak_worker.cpp)
target_link_libraries(soak_worker PRIVATE ringrun::ringrun)
