find_package(absl REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
# Its CMake package would need civetweb and libcurl, for parts that are not used.
find_library(PROMETHEUS_LIBRARY prometheus-cpp-core REQUIRED)

sakia_folder(api USES sakia_service sakia_server_log sakia_net)
target_link_libraries(sakia_api PRIVATE absl::time nlohmann_json::nlohmann_json OpenSSL::Crypto
                                        ${PROMETHEUS_LIBRARY})
set_source_files_properties(json.cpp metrics.cpp PROPERTIES
  COMPILE_DEFINITIONS SAKIA_VERSION="${PROJECT_VERSION}"
  COMPILE_OPTIONS -O1)  # They compile in half the time.

file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib/sakia")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/openapi.json"
     "${PROJECT_BINARY_DIR}/lib/sakia/openapi.json" SYMBOLIC)
install(FILES openapi.json DESTINATION lib/sakia)
