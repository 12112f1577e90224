sakia_test(service LABEL unit USES sakia_service)
