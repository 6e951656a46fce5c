add_library(ringrun_report STATIC
  estimate.cpp
  printable.cpp
  summary.cpp
  input/event_parser.cpp
  input/horovod_format.cpp
  input/ringrun_format.cpp
  input/trace_file.cpp
  output/json.cpp
  output/page.cpp
  output/plots.cpp
  output/svg.cpp
  output/table.cpp
  output/wording.cpp
  statistics/distribution.cpp
  statistics/lateness.cpp
  statistics/links.cpp
  statistics/meetings.cpp
  statistics/steps.cpp
  statistics/tally.cpp)
target_link_libraries(ringrun_report PUBLIC ringrun_common PRIVATE system::z)
target_include_directories(ringrun_report SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
# For the runtime's types and sizes; none of its code is linked.
target_include_directories(ringrun_report PUBLIC ${PROJECT_SOURCE_DIR}/runtime/include)
