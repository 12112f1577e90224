sakia_folder(connectors USES sakia_triggers)
sakia_add_subfolders("${CMAKE_CURRENT_SOURCE_DIR}")
