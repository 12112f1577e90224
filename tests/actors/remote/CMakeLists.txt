sakia_test(wire LABEL system USES sakia_mesh sakia_local)
sakia_give_servers(wire)
