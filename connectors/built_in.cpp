#include "connectors/built_in.hpp"

#include "connectors/file_sink.hpp"
#include "connectors/file_source.hpp"
#include "connectors/kafka_kinds.hpp"

namespace sakia::impl {

Extensions built_in_connectors() {
  Extensions kinds;
  kinds.add_source("file", make_file_source);
  kinds.add_sink("file", file_sink);
  kinds.add_source("kafka", kafka_source);
  kinds.add_sink("kafka", kafka_sink);
  return kinds;
}

}  // namespace sakia::impl
