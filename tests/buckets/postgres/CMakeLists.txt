sakia_test(postgres LABEL system USES sakia_postgres sakia_local sakia_journal)
sakia_give_servers(postgres)
