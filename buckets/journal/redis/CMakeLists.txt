find_library(HIREDIS_LIBRARY hiredis REQUIRED)

sakia_folder(redis USES sakia_access sakia_core Boost::headers ${HIREDIS_LIBRARY})
