sakia_test(triggers LABEL unit USES sakia_triggers)
