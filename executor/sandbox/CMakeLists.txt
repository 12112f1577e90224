sakia_folder(sandbox USES sakia_executor)
add_subdirectory(supervisor)
