sakia_folder(mesh USES sakia_actors sakia_link sakia_data sakia_postgres sakia_etcd)
