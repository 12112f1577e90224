sakia_test(redis LABEL system USES sakia_redis sakia_etcd sakia_local sakia_journal)
sakia_give_servers(redis)
