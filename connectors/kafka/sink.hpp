#pragma once

#include "connectors/kafka_module.hpp"

namespace sakia::impl {

std::unique_ptr<StreamSink> open_kafka_sink(const KafkaSettings& settings,
                                            const ConnectorContext& context);

}  // namespace sakia::impl
