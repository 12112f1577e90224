find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)

sakia_folder(row_lines USES sakia_core)
target_link_libraries(sakia_row_lines PRIVATE nlohmann_json::nlohmann_json simdjson::simdjson)
