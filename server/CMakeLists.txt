find_package(OpenSSL REQUIRED)

sakia_folder(server USES sakia_journal sakia_actors sakia_triggers sakia_buckets sakia_core)
target_link_libraries(sakia_server PRIVATE OpenSSL::Crypto)
target_compile_definitions(sakia_server PRIVATE SAKIA_VERSION="${PROJECT_VERSION}")

sakia_add_subfolders("${CMAKE_CURRENT_SOURCE_DIR}")
