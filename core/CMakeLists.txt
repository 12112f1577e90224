find_package(tomlplusplus REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)
# Only their headers: decompress.cpp loads the libraries when it first needs them.
find_package(LibArchive REQUIRED)
find_package(ZLIB REQUIRED)

# The launcher needs neither spdlog nor toml++.
sakia_folder(core ALONE decompress.cpp fd.cpp file.cpp ids.cpp input_stamp.cpp input_text.cpp
                        machine.cpp paths.cpp subprocess.cpp text.cpp text_decoder.cpp threads.cpp
                        units.cpp
             USES spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(sakia_core PRIVATE Boost::headers tomlplusplus::tomlplusplus ${XXHASH_LIBRARY})
target_include_directories(sakia_core PRIVATE ${LibArchive_INCLUDE_DIRS} ${ZLIB_INCLUDE_DIRS})
