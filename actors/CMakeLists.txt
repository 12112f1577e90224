# Each actor is a header, and node.cpp is the only source that includes them, because CAF is slow
# to compile. The other sources are the actors' decisions, and know nothing of CAF.
sakia_folder(actors ALONE node.cpp
             USES sakia_core sakia_buckets sakia_executor CAF::core Threads::Threads)
file(GLOB relay CONFIGURE_DEPENDS relay/*.cpp)
target_sources(sakia_actors PRIVATE ${relay})
add_dependencies(sakia_actors sakia-launcher)
