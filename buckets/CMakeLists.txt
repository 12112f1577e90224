# The launcher and the client library need no SQLite.
sakia_folder(buckets ALONE extent_allocator.cpp mapping.cpp object.cpp segment.cpp
             USES sakia_core Boost::headers SQLite::SQLite3)
file(GLOB collections CONFIGURE_DEPENDS collections/*.cpp)
target_sources(sakia_buckets PRIVATE ${collections})
set_source_files_properties(collections/layout.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_subdirectory(collections/lines)
