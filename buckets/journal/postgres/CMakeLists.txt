find_package(OpenSSL REQUIRED)
find_package(PostgreSQL 15 REQUIRED)

sakia_folder(postgres USES sakia_net sakia_journal Boost::headers OpenSSL::SSL PostgreSQL::PostgreSQL)
