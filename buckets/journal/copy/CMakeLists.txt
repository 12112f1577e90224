sakia_folder(copy USES sakia_journal sakia_postgres)
