# The launcher and the client library need no SQLite.
sakia_folder(buckets WITH store collections workflow journal/sqlite
             ALONE store/extent_allocator.cpp store/mapping.cpp store/object.cpp store/segment.cpp
                   collections/layout.cpp
             USES sakia_core Boost::headers SQLite::SQLite3)

add_subdirectory(collections/lines)
add_subdirectory(journal)
add_subdirectory(transfer)
