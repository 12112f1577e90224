find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)
find_library(SAKIA_BROTLI brotlidec REQUIRED)
find_library(SAKIA_ZSTD zstd REQUIRED)

sakia_folder(net USES sakia_core)
target_link_libraries(sakia_net PRIVATE Boost::headers OpenSSL::SSL ZLIB::ZLIB
                      "${SAKIA_BROTLI}" "${SAKIA_ZSTD}")
# They set macros for Boost.
set_source_files_properties(request_parser.cpp response_parser.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
