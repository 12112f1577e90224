find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_custom_target(unit_tests)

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
  if(ARG_LABEL STREQUAL "unit")
    add_dependencies(unit_tests ${name}_test)
  endif()
endfunction()

sakia_add_subfolders("${CMAKE_CURRENT_SOURCE_DIR}")
