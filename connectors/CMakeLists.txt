sakia_folder(connectors USES sakia_triggers)
target_link_libraries(sakia_connectors PRIVATE ${XXHASH_LIBRARY})
sakia_add_subfolders("${CMAKE_CURRENT_SOURCE_DIR}")
