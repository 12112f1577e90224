sakia_folder(data USES sakia_peer sakia_buckets Threads::Threads)
target_link_libraries(sakia_data PRIVATE ${XXHASH_LIBRARY})
