sakia_folder(mesh USES sakia_actors sakia_link sakia_data sakia_redis sakia_etcd)
