# Each actor is a header, and node.cpp is the only source that includes them, because CAF is slow
# to compile. The other sources are the actors' decisions, and know nothing of CAF.
sakia_folder(actors ALONE node.cpp
             USES sakia_core sakia_buckets sakia_executor CAF::core Threads::Threads)
file(GLOB relay CONFIGURE_DEPENDS relay/*.cpp)
target_sources(sakia_actors PRIVATE ${relay})
if(CMAKE_UNITY_BUILD_BATCH_SIZE)
  # So that a test can link a copy without its fence in its place.
  set_source_files_properties(relay/tenant.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
add_dependencies(sakia_actors sakia-launcher)
