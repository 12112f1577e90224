sakia_folder(triggers USES sakia_core)
