# Before glibc 2.34, as in environment.yml, threads are a library of their own.
link_libraries(Threads::Threads)

add_subdirectory(unit)
add_subdirectory(workers)
add_subdirectory(gpu)
add_subdirectory(fuzz)
