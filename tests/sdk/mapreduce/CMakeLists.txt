sakia_test(mapreduce LABEL system USES sakia::sakia)
