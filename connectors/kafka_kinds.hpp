// The kind "kafka". These read its settings, and load the module once one is opened.
#pragma once

#include <sakia/extensions.hpp>

namespace sakia::impl {

OpenSource kafka_source(const Settings& settings);
OpenSink kafka_sink(const Settings& settings);

}  // namespace sakia::impl
