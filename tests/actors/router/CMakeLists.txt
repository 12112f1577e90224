sakia_test(router LABEL unit USES sakia_actors sakia_triggers)
