sakia_test(core LABEL unit USES sakia_core sakia_buckets SQLite::SQLite3)
