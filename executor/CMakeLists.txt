# Those alone are the node's side, which logs.
sakia_folder(executor EXCEPT launcher_main.cpp
             ALONE app_processes.cpp output_reader.cpp zygote_output.cpp
             USES sakia_build sakia_buckets ${CMAKE_DL_LIBS})

add_executable(sakia-launcher launcher_main.cpp)
target_link_libraries(sakia-launcher PRIVATE sakia_executor)
target_link_options(sakia-launcher PRIVATE LINKER:--as-needed)
set_target_properties(sakia-launcher PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/sakia")
# An app may need either.
add_dependencies(sakia-launcher sakia_javascript)

sakia_add_subfolders("${CMAKE_CURRENT_SOURCE_DIR}")
