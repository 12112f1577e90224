// What libFuzzer, and the test that repeats its finds, do with one input.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace sakia::impl::fuzz {

/// Each refuses what is wrong in the way that its callers expect, and throws if it does otherwise
/// or takes what it should not. They go by their folders in inputs/.
const std::map<std::string, void (*)(std::string_view)>& parsers();

}  // namespace sakia::impl::fuzz
