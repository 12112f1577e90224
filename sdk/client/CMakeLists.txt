find_package(CURL 7.87 REQUIRED)
find_package(nlohmann_json REQUIRED)

sakia_folder(client EXCEPT client.cpp USES sakia_buckets sakia_core CURL::libcurl)
target_link_libraries(sakia_client PRIVATE nlohmann_json::nlohmann_json)

# A library of its own, since loading libcurl would slow the start of every embedding program.
add_library(sakia_client_shared SHARED client.cpp)
add_library(sakia::client ALIAS sakia_client_shared)
set(exports "${PROJECT_SOURCE_DIR}/sdk/runtime/exports.map")
set_target_properties(sakia_client_shared PROPERTIES
  OUTPUT_NAME sakia-client
  EXPORT_NAME client
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS "${exports}")
target_link_libraries(sakia_client_shared PUBLIC sakia::sakia PRIVATE sakia_client)
target_link_options(sakia_client_shared PRIVATE "LINKER:--version-script=${exports}"
                                                LINKER:--as-needed)
