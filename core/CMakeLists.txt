find_package(tomlplusplus REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

# The launcher needs neither spdlog nor toml++.
sakia_folder(core ALONE fd.cpp ids.cpp paths.cpp subprocess.cpp text.cpp units.cpp
             USES spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(sakia_core PRIVATE tomlplusplus::tomlplusplus ${XXHASH_LIBRARY})
