add_subdirectory(unit)
add_subdirectory(workers)
add_subdirectory(gpu)
add_subdirectory(fuzz)
