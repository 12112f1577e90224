find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(sakia-cluster ${sources})
target_link_libraries(sakia-cluster PRIVATE sakia_command sakia_config sakia_etcd sakia_local
                                            sakia_client sakia_redis_reader
                                            nlohmann_json::nlohmann_json)
target_link_options(sakia-cluster PRIVATE LINKER:--as-needed)
target_compile_options(sakia-cluster PRIVATE -O1)  # It only starts things and waits.
set_target_properties(sakia-cluster PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/sakia")
add_dependencies(sakia-cluster sakia-server)

install(TARGETS sakia-cluster RUNTIME DESTINATION lib/sakia)

add_subdirectory(local)
add_subdirectory(redis)
