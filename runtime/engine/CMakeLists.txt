add_library(ringrun_engine STATIC
  dispatcher.cpp doorbell.cpp engine.cpp host_executor.cpp matcher.cpp negotiation.cpp operation.cpp
  process_set.cpp rounds.cpp settings.cpp spans.cpp stall_survey.cpp watchdog.cpp)
target_link_libraries(ringrun_engine PUBLIC ringrun_runtime)
