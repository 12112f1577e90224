find_package(CLI11 REQUIRED)

# sakia-remote and sakia-place take those alone, and not the runtime.
sakia_folder(command EXCEPT main.cpp
             ALONE console.cpp early_exit.cpp given.cpp program.cpp progress.cpp remote_syntax.cpp
                   table.cpp
             USES sakia_core)
target_link_libraries(sakia_command PRIVATE CLI11::CLI11)
set_source_files_properties(arguments.cpp PROPERTIES
  COMPILE_DEFINITIONS SAKIA_VERSION="${PROJECT_VERSION}"
  COMPILE_OPTIONS -O1)  # CLI11 compiles much faster so, and runs once.

add_executable(sakia_cli main.cpp)
set_target_properties(sakia_cli PROPERTIES OUTPUT_NAME sakia)
target_link_libraries(sakia_cli PRIVATE
  ${JEMALLOC_LIBRARY} sakia_command sakia::sakia sakia_executor sakia_connectors)
# Its own copies of the library's code must not take the place of those in libsakia.so.
target_link_options(sakia_cli PRIVATE LINKER:--exclude-libs=ALL)

add_subdirectory(cluster)
add_subdirectory(place)
add_subdirectory(remote)
