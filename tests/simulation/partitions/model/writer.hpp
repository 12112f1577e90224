#pragma once

#include "tests/simulation/partitions/model/world.hpp"

namespace sakia::impl::sim::partitions {

/// A journal: it writes all that has come in one batch, and sends that until it is answered.
class Writer {
 public:
  using OnWritten = std::function<void(Written)>;

  Writer(World& world, Host& host, WriterId id, Job on_fenced)
      : world_{world}, host_{host}, id_{id}, on_fenced_{std::move(on_fenced)} {}

  void add(Write write, OnWritten done) {
    if (has_stopped_) return host_.after({}, std::bind_front(std::move(done), Written::failed));
    waiting_.writes.push_back(std::move(write));
    waiting_.listeners.push_back(std::move(done));
    if (sent_.writes.empty()) send_next();
  }

  /// Gives up at the first failure from now on. `done` is called when nothing is left.
  void stop(Job done) {
    on_stopped_ = std::move(done);
    if (sent_.writes.empty()) send_next();
  }

  [[nodiscard]] bool is_failing() const { return is_failing_; }

 private:
  struct Batch {
    std::vector<Write> writes;
    std::vector<OnWritten> listeners;
  };

  void send_next() {
    sent_ = std::exchange(waiting_, {});
    ++number_;
    if (!sent_.writes.empty()) return send();
    if (!on_stopped_) return;
    has_stopped_ = true;
    host_.after({}, std::exchange(on_stopped_, nullptr));
  }

  void send() {
    world_.network.call(
        host_, world_.postgres.host, "batches",
        [this, number = number_, writes = sent_.writes] {
          return world_.postgres.write(id_, number, writes);
        },
        std::bind_front(&Writer::on_answer, this));
  }

  void on_answer(const std::optional<std::vector<Written>>& results) {
    is_failing_ = !results || results->empty();
    if (!results && !on_stopped_) return send();
    if (results && results->empty()) on_fenced_();
    for (std::size_t i = 0; i < sent_.listeners.size(); ++i) {
      sent_.listeners[i](is_failing_ ? Written::failed : results->at(i));
    }
    send_next();
  }

  World& world_;
  Host& host_;
  const WriterId id_;
  const Job on_fenced_;
  Batch sent_;
  Batch waiting_;
  std::uint64_t number_ = 0;
  bool is_failing_ = false;
  Job on_stopped_;
  bool has_stopped_ = false;
};

}  // namespace sakia::impl::sim::partitions
