sakia_test(actors LABEL unit USES sakia_library)
