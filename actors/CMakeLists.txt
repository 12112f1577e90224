# Each actor is a header, and node.cpp is the only source that includes them, because CAF is slow
# to compile. The other sources are the actors' decisions, and know nothing of CAF.
# remote_shard.cpp stands alone so that a test can link a copy without its fence in its place.
sakia_folder(actors WITH buckets connectors coordinator executor remote scheduler sinks
             ALONE node.cpp remote/remote_shard.cpp
             USES sakia_loop sakia_journal sakia_executor CAF::core Threads::Threads)
add_dependencies(sakia_actors sakia-launcher)

add_subdirectory(remote/mesh)
add_subdirectory(service)
