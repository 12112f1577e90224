find_package(nlohmann_json REQUIRED)

# A program of its own, so that only it loads the solver.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(sakia-place ${sources})
set_target_properties(sakia-place PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/sakia")
target_compile_options(sakia-place PRIVATE -O1)  # It only prints, and compiles in half the time.
target_link_libraries(sakia-place PRIVATE sakia_command sakia_exact nlohmann_json::nlohmann_json)
target_link_options(sakia-place PRIVATE LINKER:--as-needed)
add_dependencies(sakia_cli sakia-place)
