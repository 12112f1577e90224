file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(sakia-remote ${sources})
set_target_properties(sakia-remote PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/sakia")
# Of the library it takes only the writer of traces, and the durable store.
target_link_libraries(sakia-remote PRIVATE sakia_command sakia_client sakia_library sakia_row_lines)
target_link_options(sakia-remote PRIVATE LINKER:--as-needed)
add_dependencies(sakia_cli sakia-remote)
