find_path(CBC_INCLUDE_DIR CbcModel.hpp PATH_SUFFIXES coin coin-or REQUIRED)

sakia_folder(exact USES sakia_placement)
target_include_directories(sakia_exact SYSTEM PRIVATE ${CBC_INCLUDE_DIR})
target_link_libraries(sakia_exact PRIVATE Cbc Cgl OsiClp Clp Osi CoinUtils)
