sakia_test(pipeline LABEL system USES sakia::sakia)
