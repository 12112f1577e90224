sakia_test(kafka LABEL unit USES sakia_connectors ${RDKAFKA_LIBRARY})
