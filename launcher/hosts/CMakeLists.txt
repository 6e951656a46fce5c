target_sources(ringrun_launcher_input PRIVATE
  entry.cpp hostfile.cpp ranges.cpp roster.cpp schedulers.cpp siblings.cpp sources.cpp)
target_link_libraries(ringrun_launcher_input PRIVATE ringrun_rendezvous)
