find_package(OpenSSL REQUIRED)

sakia_folder(net USES sakia_core)
target_link_libraries(sakia_net PRIVATE Boost::headers OpenSSL::SSL)
