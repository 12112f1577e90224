set(folder "${PROJECT_BINARY_DIR}/lib/sakia/javascript")

# Node.js resolves the addon's undefined symbols, so the build needs only its headers. Node-API 8 and
# libuv 1 are stable ABIs, so one build serves every Node.js.
find_path(NODE_API_INCLUDE_DIR node_api.h PATH_SUFFIXES node REQUIRED)
add_library(sakia_javascript MODULE
            native/calls.cpp native/driver.cpp native/module.cpp native/values.cpp)
target_include_directories(sakia_javascript SYSTEM PRIVATE "${NODE_API_INCLUDE_DIR}")
target_compile_definitions(sakia_javascript PRIVATE NAPI_VERSION=8)
target_link_libraries(sakia_javascript PRIVATE sakia_executor)
# CPack warns of a shared object with no soname.
target_link_options(sakia_javascript PRIVATE LINKER:--as-needed
                    LINKER:-soname,sakia_node.so.${PROJECT_VERSION})
set_target_properties(sakia_javascript PROPERTIES
  PREFIX "" OUTPUT_NAME sakia SUFFIX .node LIBRARY_OUTPUT_DIRECTORY "${folder}")

# Copies, since Node.js follows a link to a module and would then not find the addon beside it.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/host" host/*)
foreach(script ${scripts})
  set(source "${CMAKE_CURRENT_SOURCE_DIR}/host/${script}")
  add_custom_command(OUTPUT "${folder}/${script}" DEPENDS "${source}" VERBATIM
                     COMMAND "${CMAKE_COMMAND}" -E copy "${source}" "${folder}/${script}")
endforeach()
list(TRANSFORM scripts PREPEND "${folder}/")
add_custom_target(sakia_javascript_host DEPENDS ${scripts})
add_dependencies(sakia_javascript sakia_javascript_host)
