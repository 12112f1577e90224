sakia_test(local_postgres LABEL system USES sakia_local)
