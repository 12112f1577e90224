sakia_test(copy LABEL unit USES sakia_copy)
