sakia_test(etcd LABEL system USES sakia_etcd sakia_local)
sakia_give_servers(etcd)
