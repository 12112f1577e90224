find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)
find_library(SAKIA_BROTLI brotlidec REQUIRED)
find_library(SAKIA_ZSTD zstd REQUIRED)

# An embedded runtime has the loop, and loads no TLS.
set(loop inbox.cpp loop.cpp reactor.cpp)
add_library(sakia_loop STATIC ${loop})
target_link_libraries(sakia_loop PUBLIC sakia_core PRIVATE Boost::headers)

sakia_folder(net WITH http EXCEPT ${loop} USES sakia_loop)
target_link_libraries(sakia_net PRIVATE Boost::headers OpenSSL::SSL ZLIB::ZLIB
                      "${SAKIA_BROTLI}" "${SAKIA_ZSTD}")

sakia_add_subfolders("${CMAKE_CURRENT_SOURCE_DIR}")
