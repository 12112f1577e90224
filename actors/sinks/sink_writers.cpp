#include "actors/sinks/sink_writers.hpp"

#include "actors/connectors/node_connector_context.hpp"
#include "core/log.hpp"
#include "core/threads.hpp"

#include <pthread.h>

#include <atomic>
#include <optional>
#include <stop_token>
#include <thread>

namespace sakia::impl {
namespace {

/// How long a runtime that stops waits for one write.
constexpr Duration last_write_time = std::chrono::seconds{10};

NodeConnectorContext::Subject sink_subject(const std::shared_ptr<const Plan>& plan,
                                           std::size_t index, const NodeOptions& node) {
  return {plan, "sink", plan->sinks[index].name, node.recorder == nullptr};
}

}  // namespace

void check_sinks(const std::shared_ptr<const Plan>& plan, const NodeOptions& node) {
  for (std::size_t i = 0; i < plan->sinks.size(); ++i) {
    const NodeConnectorContext context{sink_subject(plan, i, node), node};
    try {
      plan->sinks[i].open(context);
    } catch (const UsageError& error) {
      throw UsageError{plan->spec.sinks[i].origin.at("kind") + "the sink " + quote(context.name()) +
                       ": " + context.redacted(error.what())};
    } catch (const std::exception& error) {
      log(LogLevel::debug, context.title() + " is not ready: " + context.redacted(error.what()));
    }
  }
}

/// One sink's thread.
class SinkWriters::Writer {
 public:
  explicit Writer(SinkWriters& owner) : owner_{owner}, thread_{start_thread([this] { run(); })} {}
  Writer(const Writer&) = delete;
  ~Writer() {
    close();
    thread_.join();
  }

  void write(SinkOrder order) {
    const std::lock_guard lock{mutex_};
    next_ = std::move(order);
    stop_ = {};
    has_order_.notify_one();
  }
  void interrupt() { stop_.request_stop(); }
  void close() {
    interrupt();
    const std::lock_guard lock{mutex_};
    is_closed_ = true;
    has_order_.notify_one();
  }
  [[nodiscard]] bool has_ended() const { return has_ended_; }

 private:
  void run() {
    ::pthread_setname_np(::pthread_self(), "sink");
    for (;;) {
      std::unique_lock lock{mutex_};
      has_order_.wait(lock, [this] { return next_ || is_closed_; });
      if (!next_) break;
      SinkOrder order = *std::exchange(next_, {});
      const std::stop_token stop = stop_.get_token();
      lock.unlock();
      SinkResult result = attempt(order, stop);
      order.write = {};  // Whoever hears of it must find its objects gone from the store.
      owner_.add_result(order.sink, std::move(result));
    }
    sink_.reset();
    has_ended_ = true;
  }

  SinkResult attempt(const SinkOrder& order, const std::stop_token& stop) {
    if (order.plan != plan_) {
      sink_.reset();
      plan_ = order.plan;
      context_.emplace(sink_subject(plan_, order.index, owner_.node_), owner_.node_);
    }
    SinkResult result;
    try {
      if (!sink_) sink_ = plan_->sinks[order.index].open(*context_);
      if (!sink_) throw Fatal{"its maker returned nothing"};
      result.progress = give(order.write, stop);
    } catch (const UsageError& error) {
      result = failure(error.what(), true);
    } catch (const Fatal& error) {
      result = failure(error.what(), true);
    } catch (const std::exception& error) {
      result = failure(error.what(), false);
    } catch (...) {
      result = failure("it threw something that is no std::exception", false);
    }
    if (!stop.stop_requested()) log_change(result.error);
    return result;
  }

  SinkProgress give(const SinkWrite& write, const std::stop_token& stop) {
    std::vector<SinkObject> objects;
    objects.reserve(write.items.size());
    for (const auto& [object, id] : write.items) {
      const ObjectRef& ref = object->ref();
      objects.push_back({object->payload().bytes(), ref.key, ref.event_time, id});
    }
    return sink_->write({write.position, objects, write.in_doubt, stop});
  }

  SinkResult failure(std::string_view cause, bool is_lasting) {
    constexpr std::size_t longest = 1000;
    sink_.reset();
    const std::string text = one_line(head(context_->redacted(cause), longest));
    return {{}, text.empty() ? "it failed, and gave no cause" : text, is_lasting};
  }

  /// A cause that stays is repeated once a minute.
  void log_change(const std::string& error) {
    const Duration now = uptime();
    if (error == logged_error_ && (error.empty() || now < logged_at_ + std::chrono::minutes{1})) {
      return;
    }
    logged_error_ = error;
    logged_at_ = now;
    const std::string& app = plan_->spec.name;
    if (error.empty()) return log(LogLevel::info, context_->title() + " goes on", {app});
    log(LogLevel::warn, context_->title() + " cannot write, and tries again: " + error, {app});
  }

  SinkWriters& owner_;
  std::mutex mutex_;
  std::condition_variable has_order_;
  std::optional<SinkOrder> next_;
  std::stop_source stop_;  ///< Only the owner's thread replaces it.
  bool is_closed_ = false;
  std::atomic<bool> has_ended_{false};

  // The thread's own.
  std::shared_ptr<const Plan> plan_;
  std::optional<NodeConnectorContext> context_;
  std::unique_ptr<StreamSink> sink_;
  std::string logged_error_;
  Duration logged_at_{};

  std::thread thread_;
};

SinkWriters::SinkWriters(const NodeOptions& node, std::function<void()> wake)
    : node_{node}, wake_{std::move(wake)} {}

SinkWriters::~SinkWriters() {
  for (const auto& [sink, writer] : writers_) writer->close();
}

void SinkWriters::add_result(SinkId sink, SinkResult result) {
  {
    const std::lock_guard lock{mutex_};
    results_.emplace_back(sink, std::move(result));
  }
  has_results_.notify_one();
  wake_();
}

void SinkWriters::give_results(SinkCoordinator& sinks, Time now) {
  if (open_writes_ == 0) return;
  std::unique_lock lock{mutex_};
  auto results = std::exchange(results_, {});
  lock.unlock();
  open_writes_ -= results.size();
  for (auto& [sink, result] : results) sinks.on_written(sink, std::move(result), now);
}

void SinkWriters::start_write(SinkOrder order) {
  ++open_writes_;
  const SinkId sink = order.sink;
  try {
    if (!writers_.contains(sink)) writers_.emplace(sink, std::make_unique<Writer>(*this));
    writers_.at(sink)->write(std::move(order));
  } catch (const Error& error) {
    add_result(sink, {.error = error.what()});
  }
}

void SinkWriters::take_orders(SinkCoordinator& sinks) {
  if (sinks.orders.empty()) return;
  std::erase_if(closing_, [](const auto& writer) { return writer->has_ended(); });
  for (SinkOrder& order : std::exchange(sinks.orders, {})) {
    const auto found = writers_.find(order.sink);
    if (order.kind == SinkOrder::Kind::write) {
      start_write(std::move(order));
    } else if (found != writers_.end() && order.kind == SinkOrder::Kind::interrupt) {
      found->second->interrupt();
    } else if (found != writers_.end()) {
      closing_.emplace_back(std::move(writers_.extract(found).mapped()))->close();
    }
  }
}

void SinkWriters::finish(SinkCoordinator& sinks, Time now) {
  for (;;) {
    give_results(sinks, now);
    sinks.advance(now);
    take_orders(sinks);
    if (open_writes_ == 0 || !sinks.is_making_progress()) return;
    std::unique_lock lock{mutex_};
    if (!has_results_.wait_for(lock, last_write_time, [this] { return !results_.empty(); })) return;
  }
}

}  // namespace sakia::impl
