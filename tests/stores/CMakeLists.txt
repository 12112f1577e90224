sakia_test(stores LABEL system USES sakia_redis sakia_etcd sakia_local sakia_journal)
# Where `./dev.sh test` unpacks the servers.
foreach(package etcd-server redis-server)
  set_property(TEST stores APPEND PROPERTY ENVIRONMENT_MODIFICATION
    "PATH=path_list_append:${PROJECT_SOURCE_DIR}/build/tools/${package}/usr/bin")
endforeach()
