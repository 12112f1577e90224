sakia_test(wire LABEL system USES sakia_mesh sakia_local)
# Where `./dev.sh test` unpacks the server.
set_property(TEST wire APPEND PROPERTY ENVIRONMENT_MODIFICATION
  "PATH=path_list_append:${PROJECT_SOURCE_DIR}/build/tools/redis-server/usr/bin")
