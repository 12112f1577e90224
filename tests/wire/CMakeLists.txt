sakia_test(wire LABEL system USES sakia_link sakia_data)
