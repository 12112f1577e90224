sakia_test(user_actors LABEL system USES sakia::client CAF::core)
target_include_directories(user_actors_test PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(user_actors_test PRIVATE SAKIA_COMMAND="$<TARGET_FILE:sakia_cli>")
add_dependencies(user_actors_test sakia_cli)
