sakia_test(placement LABEL unit USES sakia_exact)
