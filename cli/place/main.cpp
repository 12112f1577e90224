// `sakia` starts this program with a command's name, and then each option's name and value.
#include "cli/place/commands.hpp"
#include "cli/program.hpp"
#include "core/input_text.hpp"
#include "core/units.hpp"
#include "placement/greedy.hpp"
#include "placement/instance_json.hpp"

namespace sakia::impl::placement {

Instance read_instance(const Arguments& given) {
  const auto [name, text] = read_input(given.required("FILE"), limits::instance_size);
  try {
    return parse_instance(text);
  } catch (const UsageError& error) {
    throw UsageError{name + ": " + error.what()};
  }
}

ExactLimits read_limits(const Arguments& given, Duration time) {
  return {given.parsed("--time-limit", parse_timeout).value_or(time),
          given.parsed("--memory-limit", above_zero<parse_size>).value_or(ExactLimits{}.memory)};
}

std::uint64_t read_seed(const Arguments& given) {
  const auto parse = [](std::string_view text) { return parse_count(text, 0, UINT32_MAX); };
  return given.parsed("--seed", parse).value_or(1);
}

ExactPlan solve(const Instance& instance, ExactLimits limits) {
  const auto started = std::chrono::steady_clock::now();
  GreedyPlan start = place_greedily(instance);
  limits.time -= std::chrono::steady_clock::now() - started;
  return place_exactly(instance, std::move(start), limits);
}

}  // namespace sakia::impl::placement

int main(int argc, char** argv) {
  using namespace sakia::impl;
  return run_program([&] {
    if (argc < 2) throw sakia::UsageError{"this program is a part of the command sakia; run that"};
    const Arguments given{argv[1], {argv + 2, argv + argc}};
    (given.command() == "place" ? placement::place : placement::simulate)(given);
    return ExitStatus::success;
  });
}
