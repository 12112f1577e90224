sakia_test(server LABEL unit USES sakia_server_log)
