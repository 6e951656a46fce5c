# This folder also builds by itself, against an installed ringrun.
cmake_minimum_required(VERSION 3.22)
project(ringrun_examples LANGUAGES CXX)
if(PROJECT_IS_TOP_LEVEL)
  find_package(ringrun REQUIRED)
endif()

add_executable(fit_line fit_line.cpp)
target_link_libraries(fit_line PRIVATE ringrun::ringrun)

add_executable(elastic_fit elastic_fit.cpp)
target_link_libraries(elastic_fit PRIVATE ringrun::ringrun)
