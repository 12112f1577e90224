# The installation, its CMake package and the .deb. The runtime finds its launcher and headers
# from the place of libsakia.so (core/paths.hpp), so the folders are the same under every prefix.
include(CMakePackageConfigHelpers)

set_target_properties(sakia_cli PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
set_target_properties(sakia_client_shared PROPERTIES INSTALL_RPATH "$ORIGIN")

install(TARGETS sakia_cli RUNTIME DESTINATION bin)
install(TARGETS sakia-launcher sakia-place sakia-remote RUNTIME DESTINATION lib/sakia)
install(TARGETS sakia_kafka LIBRARY DESTINATION lib/sakia)
install(TARGETS sakia_python LIBRARY DESTINATION lib/sakia/python)
install(DIRECTORY sdk/python/sakia executor/python/ DESTINATION lib/sakia/python
        FILES_MATCHING PATTERN *.py PATTERN py.typed PATTERN __pycache__ EXCLUDE)
install(TARGETS sakia_javascript LIBRARY DESTINATION lib/sakia/javascript)
install(DIRECTORY executor/javascript/host/ DESTINATION lib/sakia/javascript)
install(TARGETS sakia_shared sakia_client_shared sakia_function EXPORT sakia-targets
        LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/sakia DESTINATION include)
install(DIRECTORY apps examples DESTINATION share/sakia USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs DESTINATION share/doc/sakia)
install(FILES README.md DESTINATION share/doc/sakia)
install(FILES LICENSE DESTINATION share/doc/sakia RENAME copyright)

install(EXPORT sakia-targets NAMESPACE sakia:: FILE sakia-config.cmake DESTINATION lib/cmake/sakia)
write_basic_package_version_file(sakia-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/sakia-config-version.cmake" DESTINATION lib/cmake/sakia)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}/package")
  set(CPACK_PACKAGE_CONTACT "The Sakia project <sakia@localhost>")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
      "The sakia command and server, the C++ library with its CMake package, and example apps.")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  # `sakia run` compiles an app's sources, which include msgpack; postinst calls useradd.
  # libarchive is loaded only when a compressed file is met, so no program names it.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
      "g++ (>= 4:12), libarchive13, libmsgpack-cxx-dev, librdkafka1 (>= 2.0), passwd, slirp4netns, tzdata")
  set(scripts "${PROJECT_SOURCE_DIR}/tools/cmake/debian")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${scripts}/postinst;${scripts}/prerm;${scripts}/postrm")
  set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
  # For bucket actors, for apps/adstream, and for functions in Python and JavaScript.
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
      "libcaf-dev, libsimdjson-dev, python3 (>= 3.11), python3-msgpack, libpython3.11, nodejs (>= 18)")
  # The last two are for `sakia cluster up`.
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, python3-numpy, etcd-server, postgresql (>= 15)")
  include(CPack)
endif()
