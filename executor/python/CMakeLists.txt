# Only the headers are used, and of them the stable ABI: one build serves Python 3.11 and newer.
find_path(SAKIA_PYTHON_HEADERS Python.h REQUIRED
          PATH_SUFFIXES python3.11 python3.12 python3.13 python3.14)

set(folder "${PROJECT_BINARY_DIR}/lib/sakia/python")

add_library(sakia_python MODULE calls.cpp module.cpp)
target_compile_definitions(sakia_python PRIVATE Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN)
target_include_directories(sakia_python SYSTEM PRIVATE "${SAKIA_PYTHON_HEADERS}")
target_link_libraries(sakia_python PRIVATE sakia_executor)
# CPack warns of a shared object with no soname.
target_link_options(sakia_python PRIVATE LINKER:--as-needed
                    LINKER:-soname,sakia_native.so.${PROJECT_VERSION})
set_target_properties(sakia_python PROPERTIES
  PREFIX "" OUTPUT_NAME sakia_native SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY "${folder}")

file(MAKE_DIRECTORY "${folder}")
file(GLOB scripts CONFIGURE_DEPENDS *.py)
foreach(source "${PROJECT_SOURCE_DIR}/sdk/python/sakia" ${scripts})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK "${source}" "${folder}/${name}" SYMBOLIC)
endforeach()
