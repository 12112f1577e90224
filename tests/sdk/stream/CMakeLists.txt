sakia_test(stream LABEL unit USES sakia::function)
