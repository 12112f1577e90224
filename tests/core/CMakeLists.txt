sakia_test(core LABEL unit USES sakia_journal sakia_build SQLite::SQLite3)
