#include "connectors/kafka/sink.hpp"
#include "connectors/kafka/source.hpp"

extern "C" SAKIA_API const sakia::impl::KafkaModule sakia_kafka_module{
    sakia::impl::open_kafka_source, sakia::impl::open_kafka_sink};
