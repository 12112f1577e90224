sakia_test(build_cache LABEL unit USES sakia_build)
