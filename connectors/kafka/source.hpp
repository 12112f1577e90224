#pragma once

#include "connectors/kafka_module.hpp"

namespace sakia::impl {

std::unique_ptr<StreamSource> open_kafka_source(const KafkaSettings& settings,
                                                const ConnectorContext& context);

}  // namespace sakia::impl
