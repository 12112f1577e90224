find_library(CAF_IO_LIBRARY caf_io REQUIRED)

sakia_folder(link USES sakia_peer CAF::core)
target_link_libraries(sakia_link PRIVATE ${CAF_IO_LIBRARY})
