#pragma once

#include "buckets/journal/server_clock.hpp"
#include "buckets/store/store.hpp"

#include <filesystem>

namespace sakia::impl {

/// The clock of a server alone, going on from its last run in that data folder. It takes the
/// system's time if nothing there waits for a time. `scratch` holds what is read meanwhile.
ServerClock resume_clock(const std::filesystem::path& data_folder, AppStore& scratch);

}  // namespace sakia::impl
