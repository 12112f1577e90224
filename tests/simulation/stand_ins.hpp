// What a server gives its node for collections.
#pragma once

#include "actors/remote/placer.hpp"
#include "actors/remote/write_backlog.hpp"
#include "tests/simulation/agenda.hpp"

namespace sakia::impl::sim {

/// Moves everything, all the time.
class RandomPlacer final : public Placer {
 public:
  explicit RandomPlacer(Agenda& agenda) : agenda_{agenda} {}

  [[nodiscard]] bool has_tree() const override { return true; }
  [[nodiscard]] Duration epoch() const override { return 1s; }
  [[nodiscard]] Duration distance(NodeId from, NodeId to) const override {
    return Duration{(static_cast<std::uint64_t>(from) ^ static_cast<std::uint64_t>(to)) % 1000};
  }

  std::future<Layout> place(Observation seen) override {
    std::vector<NodeId> holders{seen.nodes.front()};
    for (const NodeId node : seen.nodes) {
      if (!agenda_.one_in(3)) holders.push_back(node);
    }
    const auto any = [&] { return holders[agenda_.below(holders.size())]; };
    Layout layout;
    for (std::size_t i = 0; i < seen.sizes.size(); ++i) {
      layout.places.push_back({{holders.begin(), holders.end()}, any()});
    }
    for (const NodeId node : seen.nodes) {
      for (FunctionIndex entry = 0; entry < seen.times.size(); ++entry) {
        layout.routes[{node, entry}] = any();
      }
    }
    std::promise<Layout> made;
    made.set_value(std::move(layout));
    return made.get_future();
  }

 private:
  Agenda& agenda_;
};

/// One run's use of a node's disk, which outlives it.
class SimulatedBacklog final : public WriteBacklog {
 public:
  using Entries = std::map<std::uint64_t, Entry>;
  using Later = std::function<void(std::function<void()>)>;

  SimulatedBacklog(Entries& disk, Later later) : disk_{disk}, later_{std::move(later)} {}

  std::vector<Entry> take_left() override {
    std::vector<Entry> left;
    for (const auto& [number, entry] : disk_) left.push_back(entry);
    return left;
  }
  void store(Entry entry, std::function<void(std::string)> done) override {
    disk_[entry.number] = entry;
    later_([done = std::move(done)] { done({}); });
  }
  void erase(std::uint64_t number) override { disk_.erase(number); }

 private:
  Entries& disk_;
  Later later_;
};

}  // namespace sakia::impl::sim
