# The tests import packages of the system's, which the interpreter on PATH may lack.
find_program(SAKIA_TEST_PYTHON python3 REQUIRED HINTS /usr/bin)

# Each file is a test of its own, so that they run side by side. They share one compile cache.
set(home "${PROJECT_BINARY_DIR}/test-home")
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  cmake_path(GET file STEM name)
  add_test(NAME ${name} COMMAND "${SAKIA_TEST_PYTHON}" -B -m unittest ${name}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES LABELS system TIMEOUT 900 ENVIRONMENT
    "SAKIA_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/sakia;XDG_CACHE_HOME=${home}/cache;XDG_DATA_HOME=${home}/data")
  sakia_set_cost(${name})
endforeach()
