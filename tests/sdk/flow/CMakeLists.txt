sakia_test(flow LABEL system USES sakia::sakia)
target_include_directories(flow_test PRIVATE "${PROJECT_SOURCE_DIR}")
