find_package(CURL 7.87 REQUIRED)

sakia_folder(access USES sakia_core CURL::libcurl)
