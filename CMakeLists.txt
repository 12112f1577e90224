cmake_minimum_required(VERSION 3.25)
project(sakia VERSION 0.1.0 LANGUAGES CXX)

option(SAKIA_DEVELOP "Build the tests, benchmarks and examples" ${PROJECT_IS_TOP_LEVEL})

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Targets)

find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(CAF REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)

foreach(folder core triggers buckets executor actors library cli)
  add_subdirectory(${folder})
endforeach()

if(SAKIA_DEVELOP)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  sakia_add_subfolders("${PROJECT_SOURCE_DIR}/apps")
  sakia_add_subfolders("${PROJECT_SOURCE_DIR}/examples")
endif()
