sakia_test(client LABEL system USES sakia::client)
target_include_directories(client_test PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(client_test PRIVATE SAKIA_COMMAND="$<TARGET_FILE:sakia_cli>")
add_dependencies(client_test sakia_cli)
