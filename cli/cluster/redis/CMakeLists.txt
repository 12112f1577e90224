find_library(HIREDIS_LIBRARY hiredis REQUIRED)

sakia_folder(redis_reader USES sakia_access sakia_copy ${HIREDIS_LIBRARY})
