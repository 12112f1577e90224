# The launcher and the clients need no SQLite.
sakia_folder(buckets ALONE extent_allocator.cpp mapping.cpp object.cpp segment.cpp
             USES sakia_core Boost::headers SQLite::SQLite3)
