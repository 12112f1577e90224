sakia_folder(journal USES sakia_buckets sakia_core Boost::headers)
