sakia_test(server LABEL unit USES sakia_server_log sakia_ownership sakia_service)
