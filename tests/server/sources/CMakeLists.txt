sakia_test(sources LABEL unit USES sakia_service)
