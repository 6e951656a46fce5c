add_library(ringrun_rendezvous STATIC client.cpp layout.cpp lobby.cpp ticket.cpp)
target_link_libraries(ringrun_rendezvous PUBLIC ringrun_common)

add_library(ringrun_rendezvous_server STATIC registry.cpp server.cpp store.cpp)
target_link_libraries(ringrun_rendezvous_server PUBLIC ringrun_rendezvous ringrun_collector)

# Joining under another launcher, where rank 0 runs the server.
add_library(ringrun_meeting STATIC
  meeting/host.cpp meeting/meeting.cpp meeting/task.cpp meeting/venue.cpp)
target_link_libraries(ringrun_meeting PUBLIC ringrun_rendezvous_server PRIVATE ringrun_cache)
