find_package(OpenSSL REQUIRED)

sakia_folder(server USES sakia_journal sakia_actors sakia_triggers sakia_buckets sakia_core)
target_link_libraries(sakia_server PRIVATE OpenSSL::Crypto sakia_row_lines)
target_compile_definitions(sakia_server PRIVATE SAKIA_VERSION="${PROJECT_VERSION}")

sakia_add_subfolders("${CMAKE_CURRENT_SOURCE_DIR}")

# GCC 12 takes the alternative that a moved std::variant does not hold for uninitialised.
set_property(TARGET sakia_server sakia_api APPEND PROPERTY COMPILE_OPTIONS
             $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
