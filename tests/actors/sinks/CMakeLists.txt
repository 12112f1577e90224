sakia_test(sinks LABEL unit USES sakia_actors sakia_connectors)
