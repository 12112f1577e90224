# What `./dev.sh races` needs. Other builds have it only for the linters.
add_library(caf_order OBJECT EXCLUDE_FROM_ALL caf_order.cpp)
target_link_libraries(caf_order PRIVATE CAF::core ${CMAKE_DL_LIBS})
set_target_properties(caf_order PROPERTIES CXX_VISIBILITY_PRESET default)
if(NOT CMAKE_CXX_FLAGS_DEBUG MATCHES "-fsanitize=thread")
  return()
endif()
target_link_libraries(actors_test PRIVATE caf_order)
target_link_libraries(sakia-server PRIVATE caf_order)

# The server must export the sanitizer's malloc and locks, which then take the place of jemalloc's
# and the C library's in every library.
get_target_property(options sakia-server LINK_OPTIONS)
list(FILTER options EXCLUDE REGEX "--version-script")
set_target_properties(sakia-server PROPERTIES LINK_OPTIONS "${options}")
