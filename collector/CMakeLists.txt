add_library(ringrun_collector STATIC
  collector.cpp hang_report.cpp inquiry.cpp traffic_account.cpp
  timeline/array_file.cpp timeline/director.cpp timeline/event_text.cpp timeline/rows.cpp
  timeline/scribe.cpp timeline/timeline.cpp)
target_link_libraries(ringrun_collector PUBLIC ringrun_io PRIVATE nlohmann_json::nlohmann_json)
