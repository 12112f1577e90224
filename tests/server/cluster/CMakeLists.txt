sakia_test(app_stores LABEL system USES sakia_cluster_node sakia_local)
sakia_give_servers(app_stores)
