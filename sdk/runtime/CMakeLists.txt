sakia_folder(library ALONE trace_writer.cpp
             USES sakia_actors sakia_connectors sakia_build Boost::headers ${CMAKE_DL_LIBS})

# Every object of the folders that define public symbols, whether or not the runtime calls them.
add_library(sakia_shared SHARED $<TARGET_OBJECTS:sakia_library> $<TARGET_OBJECTS:sakia_actors>
                                $<TARGET_OBJECTS:sakia_triggers>)
add_library(sakia::sakia ALIAS sakia_shared)
set_target_properties(sakia_shared PROPERTIES
  OUTPUT_NAME sakia
  EXPORT_NAME sakia
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_compile_features(sakia_shared PUBLIC cxx_std_20)
target_include_directories(sakia_shared PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(sakia_shared PRIVATE sakia_library)
target_link_options(sakia_shared PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
add_dependencies(sakia_shared sakia-launcher sakia_python)
