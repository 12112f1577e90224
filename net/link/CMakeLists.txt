find_library(CAF_IO_LIBRARY caf_io REQUIRED)

# remote_actors.cpp is the only source that includes CAF.
sakia_folder(link USES sakia_peer)
target_link_libraries(sakia_link PRIVATE ${CAF_IO_LIBRARY} CAF::core)
