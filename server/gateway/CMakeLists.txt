find_package(nlohmann_json REQUIRED)

sakia_folder(gateway USES sakia_edge)
target_link_libraries(sakia_gateway PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(inquiries.cpp PROPERTIES COMPILE_OPTIONS -O1)  # It compiles sooner.
