# Each NAME.cpp here is the program build/bench/NAME, built by the target `benchmarks`.
add_custom_target(benchmarks)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(${name}_bench EXCLUDE_FROM_ALL ${source})
  set_target_properties(${name}_bench PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_compile_definitions(${name}_bench PRIVATE SAKIA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  if(name STREQUAL "wire")  # No public API reaches the cluster's ports.
    target_link_libraries(wire_bench PRIVATE sakia_mesh)
  elseif(name STREQUAL "messages")
    target_link_libraries(messages_bench PRIVATE sakia_simulated_partitions)
  else()
    target_link_libraries(${name}_bench PRIVATE sakia::sakia)
  endif()
  add_dependencies(benchmarks ${name}_bench)
endforeach()

target_link_libraries(stores_bench PRIVATE sakia_postgres sakia_local sakia_journal)
find_package(TBB REQUIRED)
target_link_libraries(pagerank_bench PRIVATE TBB::tbb)

sakia_add_subfolders("${CMAKE_CURRENT_SOURCE_DIR}")
