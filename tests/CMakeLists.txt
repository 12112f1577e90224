find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_custom_target(unit_tests)

# Rough seconds, from which ctest starts the longest tests first even in a new build folder. A test
# that is not here counts as 20.
set(test_seconds
  test_three_machines=70 test_bank=50 test_cluster_up=60
  test_cluster_collections=70 test_collections=25
  test_migrate=25 test_cluster_backup=25 copy=3 redis_reader=1 app_stores=10
  test_cluster_faults=45 test_partition_groups=40 test_gateway=38 test_cluster_changes=35 test_cluster_settings=2
  test_nexmark=45 test_cluster_nexmark=30 test_stream_types=6 stream=4 pipeline=2
  simulation=30 test_python=35 test_sort=35 test_install=30 test_plugins=30 journal=20 core=2 build_cache=1 test_throttle=15
  test_remote_cli=14 test_cli=13 test_adstream=11 test_compile=11 test_wordcount=11 actors=9
  test_contract=8 wire=7 library=5 test_workflow_types=5 test_manifest=4 test_logs=3
  test_rollouts=25 test_forks=8 test_process_limit=3
  test_services=13 test_edge=12 test_place=8 placement=3
  test_exported_workflows=30 test_flow_types=6 flow=3 user_actors=3
  test_delay=2 triggers=2 decisions=1 mapreduce=1 test_cleanup=1)

function(sakia_set_cost name)
  set(seconds 20)
  if(";${test_seconds}" MATCHES ";${name}=([0-9]+)")
    set(seconds ${CMAKE_MATCH_1})
  endif()
  set_tests_properties(${name} PROPERTIES COST ${seconds})
endfunction()

# sakia_test(NAME LABEL label [USES targets...]) makes the test program NAME_test from the sources
# of the current folder. Those labelled `unit` also run under the sanitizers.
function(sakia_test name)
  cmake_parse_arguments(ARG "" "LABEL" "USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_compile_options(${name}_test PRIVATE -O0)  # Tests compile in half the time.
  target_compile_definitions(${name}_test PRIVATE SAKIA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name}_test PRIVATE ${ARG_USES} GTest::gmock GTest::gtest_main rapidcheck)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES LABELS ${ARG_LABEL} TIMEOUT 600)
  sakia_set_cost(${name})
  if(ARG_LABEL STREQUAL "unit")
    add_dependencies(unit_tests ${name}_test)
  endif()
endfunction()

# Lets a test start the servers that `./dev.sh test` unpacks.
function(sakia_give_servers name)
  foreach(package etcd-server redis-server)
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION
      "PATH=path_list_append:${PROJECT_SOURCE_DIR}/build/tools/${package}/usr/bin")
  endforeach()
endfunction()

# The folders mirror those of the product.
sakia_add_subfolders("${CMAKE_CURRENT_SOURCE_DIR}")
sakia_add_subfolders("${CMAKE_CURRENT_SOURCE_DIR}/*")

# Each Python file is a test of its own, so that they run side by side. They share one compile cache.
# They import packages of the system's, which the interpreter on PATH may lack.
find_program(SAKIA_TEST_PYTHON python3 REQUIRED HINTS /usr/bin)
set(python_test_variables
  "PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support"
  "SAKIA_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sakia"
  "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-home/cache"
  "XDG_CONFIG_HOME=${PROJECT_BINARY_DIR}/test-home/config"
  "XDG_DATA_HOME=${PROJECT_BINARY_DIR}/test-home/data")
file(GLOB_RECURSE python_tests CONFIGURE_DEPENDS test_*.py)
foreach(file ${python_tests})
  cmake_path(GET file STEM name)
  cmake_path(GET file PARENT_PATH folder)
  add_test(NAME ${name} COMMAND "${SAKIA_TEST_PYTHON}" -B -m unittest ${name}
           WORKING_DIRECTORY "${folder}")
  set_tests_properties(${name} PROPERTIES
    LABELS system TIMEOUT 900 ENVIRONMENT "${python_test_variables}")
  sakia_set_cost(${name})
endforeach()
