# What a server knows of apps and requests. `sakia run` and an embedded runtime do not link it.
find_package(absl REQUIRED)
find_package(OpenSSL REQUIRED)

sakia_folder(service WITH ../apps ../requests ../partitions ../deploys ../schedules ../sources
             USES sakia_async sakia_journal sakia_actors sakia_connectors sakia_buckets sakia_core
                  absl::time)
target_link_libraries(sakia_service PRIVATE OpenSSL::Crypto sakia_row_lines)
target_compile_definitions(sakia_service PRIVATE SAKIA_VERSION="${PROJECT_VERSION}")
# GCC 12 takes the alternative that a moved std::variant does not hold for uninitialised.
target_compile_options(sakia_service PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
