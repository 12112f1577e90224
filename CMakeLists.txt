cmake_minimum_required(VERSION 3.25)
project(sakia VERSION 0.2.0 LANGUAGES CXX DESCRIPTION "Actor framework for serverless workflows")

option(SAKIA_DEVELOP "Build the tests, benchmarks and examples" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/tools/cmake")
include(Targets)

find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(CAF REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
# For the command and the server. A program that embeds the library keeps its own allocator.
find_library(JEMALLOC_LIBRARY jemalloc REQUIRED)

foreach(folder core triggers connectors placement net buckets executor actors server sdk cli)
  add_subdirectory(${folder})
endforeach()

# For libraries of functions, which link to nothing.
add_library(sakia_function INTERFACE)
add_library(sakia::function ALIAS sakia_function)
set_target_properties(sakia_function PROPERTIES EXPORT_NAME function)
target_compile_features(sakia_function INTERFACE cxx_std_20)
target_include_directories(sakia_function INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")

include(Install)

if(SAKIA_DEVELOP)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  sakia_add_subfolders("${PROJECT_SOURCE_DIR}/apps")
  sakia_add_subfolders("${PROJECT_SOURCE_DIR}/examples")
endif()
