sakia_test(decisions LABEL unit USES sakia_actors sakia_triggers)
