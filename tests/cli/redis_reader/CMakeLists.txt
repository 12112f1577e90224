sakia_test(redis_reader LABEL unit USES sakia_redis_reader)
