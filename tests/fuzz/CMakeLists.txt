# One program has all targets. The preset `fuzz` makes it a fuzzer, and any other a test that
# replays the seeds and the corpus.
add_executable(fuzzer launcher_targets.cpp main.cpp server_targets.cpp text_targets.cpp)
target_link_libraries(fuzzer PRIVATE ringrun_simulation ringrun_report)
target_include_directories(fuzzer SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
set_target_properties(fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

if(RINGRUN_SANITIZE MATCHES fuzzer)
  target_compile_definitions(fuzzer PRIVATE RINGRUN_LIBFUZZER)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  # RapidJSON 1.1 compares a null pointer plus an offset, to see that its stack must grow.
  set(report ${PROJECT_SOURCE_DIR}/report)
  set_source_files_properties(main.cpp ${report}/input/event_parser.cpp ${report}/output/json.cpp
    TARGET_DIRECTORY fuzzer ringrun_report PROPERTIES COMPILE_OPTIONS -fno-sanitize=pointer-overflow)
else()
  target_compile_options(fuzzer PRIVATE -O0)
  add_test(NAME fuzz_replay COMMAND fuzzer ${CMAKE_CURRENT_SOURCE_DIR}/corpus)
endif()
