sakia_test(core LABEL unit USES sakia_core)
