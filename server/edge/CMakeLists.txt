sakia_folder(edge USES sakia_api)
