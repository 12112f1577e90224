find_package(nlohmann_json REQUIRED)

sakia_folder(placement USES sakia_core)
file(GLOB parts CONFIGURE_DEPENDS live/*.cpp local/*.cpp simulator/*.cpp)
target_sources(sakia_placement PRIVATE ${parts})
target_link_libraries(sakia_placement PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(instance_json.cpp PROPERTIES COMPILE_OPTIONS -O1)  # In half the time.

add_subdirectory(exact)

# GCC 12 takes the alternative that a moved std::variant does not hold for uninitialised.
target_compile_options(sakia_placement PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
