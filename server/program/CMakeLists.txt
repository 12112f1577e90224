find_package(tomlplusplus REQUIRED)

# `sakia cluster up` reads the same settings.
file(GLOB config_sources CONFIGURE_DEPENDS config*.cpp)
add_library(sakia_config STATIC ${config_sources})
target_link_libraries(sakia_config PUBLIC
  sakia_peer sakia_postgres sakia_server_log tomlplusplus::tomlplusplus)
target_compile_options(sakia_config PRIVATE -O1)  # It runs once.

# Plug-ins find what they need of Sakia in the program, so it has every object of sakia_triggers and
# exports what libsakia.so would.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${config_sources})
add_executable(sakia-server ${sources} $<TARGET_OBJECTS:sakia_triggers>)
target_link_libraries(sakia-server PRIVATE
  ${JEMALLOC_LIBRARY} sakia_cluster_node sakia_gateway sakia_config sakia_sandbox)
target_link_options(sakia-server PRIVATE LINKER:--as-needed
                    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/sdk/runtime/exports.map")
set_target_properties(sakia-server PROPERTIES
  ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/sakia")
add_dependencies(sakia-server sakia-launcher sakia-sandbox sakia_python)

install(TARGETS sakia-server RUNTIME DESTINATION lib/sakia)
install(FILES sakia.service DESTINATION lib/systemd/system)
