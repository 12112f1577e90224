sakia_test(user_actors LABEL system USES sakia::sakia CAF::core)
target_include_directories(user_actors_test PRIVATE "${PROJECT_SOURCE_DIR}")
