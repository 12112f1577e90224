find_package(nlohmann_json REQUIRED)

add_library(library_test_module SHARED module/module.cpp)
target_compile_options(library_test_module PRIVATE -O0)
target_link_libraries(library_test_module PRIVATE sakia::sakia)

# It uses the shared library, as programs do; only the trace's limit needs the writer itself.
sakia_test(library LABEL system
           USES sakia::sakia library_test_module sakia_core nlohmann_json::nlohmann_json)
target_sources(library_test PRIVATE "${PROJECT_SOURCE_DIR}/sdk/runtime/trace_writer.cpp")

add_test(NAME hello_example COMMAND hello_example)
set_tests_properties(hello_example PROPERTIES
  LABELS system TIMEOUT 60 PASS_REGULAR_EXPRESSION "^Hello, world!\n$")
