sakia_folder(journal ALONE archive.cpp USES sakia_buckets)

add_subdirectory(postgres)
add_subdirectory(copy)
