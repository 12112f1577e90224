find_package(tomlplusplus REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

sakia_folder(core USES spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(sakia_core PRIVATE tomlplusplus::tomlplusplus ${XXHASH_LIBRARY})
