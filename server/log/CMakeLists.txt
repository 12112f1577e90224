sakia_folder(server_log USES sakia_core)
