sakia_folder(buckets USES sakia_core Boost::headers SQLite::SQLite3)
