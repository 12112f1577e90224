# The node loads this module when an app first opens a Kafka source or sink.
find_library(RDKAFKA_LIBRARY rdkafka REQUIRED)

add_library(sakia_kafka MODULE client.cpp module.cpp sink.cpp source.cpp)
set_target_properties(sakia_kafka PROPERTIES PREFIX "" OUTPUT_NAME sakia-kafka
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/sakia")
target_link_libraries(sakia_kafka PRIVATE sakia_core ${RDKAFKA_LIBRARY})
target_link_options(sakia_kafka PRIVATE LINKER:--exclude-libs=ALL LINKER:--as-needed)
add_dependencies(sakia_connectors sakia_kafka)
