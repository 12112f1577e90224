# How every target of the project is built.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# The build folder is laid out as an installation, so that `bin/sakia` works in place.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/include" "${PROJECT_BINARY_DIR}/include" SYMBOLIC)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# GCC 12 sees overlapping copies in plain std::string concatenation (its bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)

# Most of a file's time goes to its headers, so a target's sources are compiled together: eight at
# a time, or all at once if a preset sets the size to 0. The linker drops what a program never uses.
set(CMAKE_UNITY_BUILD ON)
if(NOT DEFINED CMAKE_UNITY_BUILD_BATCH_SIZE)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 8)
endif()
add_compile_options(-ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections)
# GCC takes a merged source for a header. clang-tidy forbids anonymous namespaces in real ones.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

# sakia_folder(NAME [WITH subfolders...] [EXCEPT files...] [ALONE files...] [USES targets...]) makes
# the static library sakia_NAME from the sources of the current folder and those subfolders. Files
# ALONE join no batch of eight, so that a program can take them without loading the shared libraries
# that the rest need.
function(sakia_folder name)
  cmake_parse_arguments(ARG "" "" "WITH;EXCEPT;ALONE;USES" ${ARGN})
  if(ARG_ALONE AND CMAKE_UNITY_BUILD_BATCH_SIZE)
    set_source_files_properties(${ARG_ALONE} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
  list(TRANSFORM ARG_WITH APPEND /*.cpp)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp ${ARG_WITH})
  list(REMOVE_ITEM sources ${ARG_EXCEPT} "")
  add_library(sakia_${name} STATIC ${sources})
  target_include_directories(sakia_${name} PUBLIC "${PROJECT_SOURCE_DIR}"
                                                  "${PROJECT_SOURCE_DIR}/include")
  target_link_libraries(sakia_${name} PUBLIC ${ARG_USES})
endfunction()

# sakia_add_subfolders(PARENT) adds each folder in PARENT that has a CMakeLists.txt. PARENT may be
# a pattern.
function(sakia_add_subfolders parent)
  file(GLOB lists CONFIGURE_DEPENDS "${parent}/*/CMakeLists.txt")
  foreach(list ${lists})
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory("${folder}")
  endforeach()
endfunction()
