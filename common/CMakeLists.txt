add_library(ringrun_common STATIC
  auth.cpp crowd.cpp environment.cpp error.cpp fd.cpp format.cpp frame.cpp interfaces.cpp
  interrupt.cpp net.cpp phrases.cpp settings.cpp text.cpp units.cpp wire.cpp)
target_link_libraries(ringrun_common PUBLIC Boost::headers Threads::Threads PRIVATE system::sodium)
target_include_directories(ringrun_common SYSTEM PUBLIC
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)

# The only code that includes Boost.Asio.
add_library(ringrun_io STATIC io/loop.cpp io/secure_socket.cpp io/stream.cpp)
target_link_libraries(ringrun_io PUBLIC ringrun_common)
