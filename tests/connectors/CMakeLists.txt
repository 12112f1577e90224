sakia_test(connectors LABEL unit USES sakia_connectors)
