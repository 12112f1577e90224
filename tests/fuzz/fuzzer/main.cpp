// libFuzzer's way in. SAKIA_FUZZ names the parser.
#include "tests/fuzz/parsers.hpp"

#include <cstdint>
#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" __attribute__((visibility("default"))) int LLVMFuzzerTestOneInput(
    const std::uint8_t* data, std::size_t size) {
  static const char* name = std::getenv("SAKIA_FUZZ");  // NOLINT(concurrency-mt-unsafe): one thread
  static const auto parse = sakia::impl::fuzz::parsers().at(name == nullptr ? "" : name);
  parse({reinterpret_cast<const char*>(data), size});
  return 0;
}
