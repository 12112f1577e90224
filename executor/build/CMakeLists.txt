# The launcher needs no spdlog.
sakia_folder(build ALONE javascript_sources.cpp USES sakia_core)
target_link_libraries(sakia_build PRIVATE ${XXHASH_LIBRARY})
