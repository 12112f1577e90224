find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)

sakia_folder(etcd USES sakia_access sakia_core)
target_link_libraries(sakia_etcd PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto
                                         ${XXHASH_LIBRARY})
