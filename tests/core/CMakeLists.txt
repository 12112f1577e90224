sakia_test(core LABEL unit USES sakia_journal SQLite::SQLite3)
