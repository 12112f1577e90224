find_package(OpenSSL REQUIRED)

sakia_folder(peer USES sakia_net)
target_link_libraries(sakia_peer PRIVATE OpenSSL::SSL)
