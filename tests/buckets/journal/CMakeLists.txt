sakia_test(journal LABEL unit USES sakia_journal SQLite::SQLite3)
