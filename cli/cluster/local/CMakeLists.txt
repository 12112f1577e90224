sakia_folder(local USES sakia_access sakia_core)
