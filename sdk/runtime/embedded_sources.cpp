#include "sdk/runtime/embedded_sources.hpp"

#include "core/log.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "sdk/runtime/call.hpp"
#include "sdk/runtime/embedded_node.hpp"

#include <utility>

namespace sakia::impl {

void EmbeddedSources::Inbox::notify() {
  const std::lock_guard lock{mutex};
  has_news = true;
  changed.notify_one();
}

EmbeddedSources::EmbeddedSources(EmbeddedNode& embedded, Node& node, const AppHandle& app,
                                 const ReadOptions& options)
    : embedded_{embedded}, node_{node}, app_{app}, options_{options} {
  checked_size(options.params);
  for (std::size_t i = 0; i < app.plan->sources.size(); ++i) {
    SourceReader::Setup setup{
        .app = app, .index = i, .is_bounded = !options.follow, .on_news = [inbox = inbox_] {
          inbox->notify();
        }};
    sources_.push_back({std::make_unique<SourceReader>(std::move(setup), NodeOptions{})});
  }
}

void EmbeddedSources::read() {
  constexpr Duration poll_time = std::chrono::milliseconds{50};
  const Duration begun = uptime();
  for (bool has_ended = false; !has_ended;) {
    std::unique_lock lock{inbox_->mutex};
    inbox_->changed.wait_for(lock, poll_time, [this] { return inbox_->has_news; });
    inbox_->has_news = false;
    std::map<RequestId, Outcome> ends = std::exchange(inbox_->ends, {});
    lock.unlock();

    if (embedded_.is_stopping()) throw Error{"the sakia::Runtime is being destroyed"};
    if (options_.timeout && uptime() - begun >= *options_.timeout) {
      stop(true);
      throw Error{"the sources were not at their end after " + format_duration(*options_.timeout)};
    }
    if (options_.should_stop && options_.should_stop()) stop(false);
    has_ended = true;
    for (std::size_t i = 0; i < sources_.size(); ++i) has_ended = advance(i, ends) && has_ended;
  }
  throw_errors();
}

bool EmbeddedSources::advance(std::size_t index, std::map<RequestId, Outcome>& ends) {
  Source& source = sources_[index];
  for (SourceStep& step : source.reader->take_steps()) launch(index, std::move(step));
  for (Batch& batch : source.batches) {
    auto end = ends.extract(batch.request);
    if (!end) continue;
    batch.size = 0;
    for (const ObjectPtr& reply : end.mapped().replies) batch.size += reply->payload().size();
    batch.outcome = std::move(end.mapped());
  }
  for (; !source.batches.empty() && source.batches.front().outcome; source.batches.pop_front()) {
    deliver(source, std::move(*source.batches.front().outcome));
  }
  SourceLoad load{source.batches.size()};
  for (const Batch& batch : source.batches) load.size += batch.size;
  source.reader->set_load(load, false);

  const bool has_ended = source.reader->has_ended();
  // What is left of the others would never end, or give only a part of the result.
  if (source.failures >= most_failures && !options_.follow) stop(false);
  if (has_ended && options_.follow && !source.reader->status(0).error.empty()) stop(false);
  return has_ended && source.batches.empty();
}

void EmbeddedSources::launch(std::size_t index, SourceStep step) {
  if (!step.needs_request()) return;
  const Plan& plan = *app_.plan;
  const auto first = step.take_checkpoint(embedded_.new_request_id(),
                                          plan.functions[plan.sources[index].run].spec.name);
  first->params = options_.params;
  node_.start_request(app_, {first, [inbox = inbox_](Outcome outcome) {
                               const std::lock_guard lock{inbox->mutex};
                               inbox->ends[RequestId{outcome.request}] = std::move(outcome);
                               inbox->has_news = true;
                               inbox->changed.notify_one();
                             }});
  sources_[index].batches.push_back({first->request, step.size});
}

void EmbeddedSources::deliver(Source& source, Outcome outcome) const {
  const bool has_failed = outcome.state != Outcome::State::succeeded;
  source.failures = has_failed || source.failures >= most_failures ? source.failures + 1 : 0;
  if (!has_failed && outcome.replies.empty()) return;
  if (options_.on_result) return options_.on_result(Call::result_from(std::move(outcome)));
  if (has_failed) {
    log(LogLevel::error,
        "a batch of the app " + quote(app_.plan->spec.name) + " failed: " + outcome.error);
  }
}

void EmbeddedSources::stop(bool cancels) {
  for (const Source& source : sources_) {
    source.reader->stop();
    for (const Batch& batch : source.batches) {
      if (cancels) node_.cancel(app_, batch.request);
    }
  }
}

void EmbeddedSources::throw_errors() const {
  constexpr std::size_t most_shown = 10;
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    const std::string source = "the source " + quote(app_.plan->sources[i].name);
    if (sources_[i].failures >= most_failures && !options_.follow) {
      throw Error{source + " has stopped, since " + std::to_string(most_failures) +
                  " of its batches in a row have failed"};
    }
    const SourceStatus status = sources_[i].reader->status(most_shown);
    if (status.error.empty()) continue;
    std::string text = source + " cannot read: " + status.error;
    for (const SourceStatus::Partition& one : status.partitions) {
      const std::string& error = one.status.error;
      if (!error.empty() && error != status.error) text += "; " + error;
    }
    throw Error{text};
  }
}

}  // namespace sakia::impl
