#include "library/app_link.hpp"

#include "actors/node.hpp"
#include "buckets/store.hpp"
#include "library/call.hpp"
#include "library/engine.hpp"

#include <unistd.h>

#include <string>
#include <utility>
#include <variant>

namespace sakia {
namespace impl {

Payload AppLink::read(const Input& input, AppStore& store) {
  const Input::Source& source = input.source_;
  if (const auto* text = std::get_if<std::string>(&source)) return store.copy(*text);
  if (const auto* view = std::get_if<std::string_view>(&source)) return store.copy(*view);
  if (const auto* path = std::get_if<std::filesystem::path>(&source)) return store.read_file(*path);
  const int fd = std::get<int>(source);
  return store.read_fd(fd,
                       fd == STDIN_FILENO ? "standard input" : "descriptor " + std::to_string(fd));
}

Future AppLink::call(std::span<const Input> inputs, const CallOptions& options) const {
  return engine_->use([&](Node& node) {
    const Plan& plan = *app_->plan;
    Submission submission{
        .entry = options.entry.empty() ? plan.entry : plan.function_named(options.entry),
        .params = options.params,
        .timeout = options.timeout};
    submission.inputs.reserve(inputs.size());
    for (const Input& input : inputs) {
      const InputOptions& labels = input.options_;
      submission.inputs.push_back(app_->store->make_object(
          {.key = labels.key, .group = labels.group, .event_time = labels.event_time},
          read(input, *app_->store)));
    }
    return Call::start(shared_from_this(), options.on_result, [&](auto on_outcome) {
      submission.on_outcome = on_outcome;
      return node.submit(*app_, std::move(submission));
    });
  });
}

void AppLink::cancel(RequestId request) const { engine_->cancel(app_, request); }

void AppLink::drain(std::optional<Duration> timeout) const {
  engine_->use([&](Node& node) { node.drain(*app_, timeout); });
}

}  // namespace impl

Future App::call(std::span<const Input> inputs, const CallOptions& options) const {
  return link_->call(inputs, options);
}

void App::drain(std::optional<Duration> timeout) const { link_->drain(timeout); }

}  // namespace sakia
