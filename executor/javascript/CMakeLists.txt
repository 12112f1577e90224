set(folder "${PROJECT_BINARY_DIR}/lib/sakia/javascript")

# Node.js resolves the addon's undefined symbols, so the build needs nothing of it.
add_library(sakia_javascript MODULE
            native/calls.cpp native/driver.cpp native/module.cpp native/values.cpp)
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
