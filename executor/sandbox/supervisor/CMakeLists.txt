find_library(SAKIA_SECCOMP seccomp REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(sakia-sandbox ${sources})
target_link_libraries(sakia-sandbox PRIVATE sakia_executor "${SAKIA_SECCOMP}")
target_link_options(sakia-sandbox PRIVATE LINKER:--as-needed)
set_target_properties(sakia-sandbox PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/sakia")
install(TARGETS sakia-sandbox RUNTIME DESTINATION lib/sakia)
