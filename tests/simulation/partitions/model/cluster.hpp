#pragma once

#include "tests/simulation/partitions/model/coordinator.hpp"

namespace sakia::impl::sim::partitions {

/// Nodes with one app, and its users, who repeat each durable call and change until it is answered.
class Cluster {
 public:
  explicit Cluster(std::uint64_t seed);

  /// On a new machine.
  Coordinator& add(std::size_t shards) { return start(++last_machine_, shards); }
  /// Another process on the same machine, after `delay`.
  void replace(Coordinator& node, Duration delay);
  /// Null if none takes clients.
  Coordinator* any_node();
  [[nodiscard]] std::vector<Coordinator*> live_nodes() const;
  [[nodiscard]] std::size_t machines() const { return last_machine_ + 1; }
  /// How many partitions take calls.
  [[nodiscard]] std::size_t serving() const;

  /// A durable call with a new key, which `copies` clients send at once.
  void submit(std::size_t copies = 1);
  /// One that is not durable. It is not repeated.
  void call_once(Coordinator& node);
  /// A deploy, a pause or the end of a pause, unless one is under way.
  void change();

  /// Empty once all is answered, and every request has ended.
  [[nodiscard]] std::string unfinished() const;
  /// Compares the store with what the clients have heard.
  void audit();

  World world;
  Agenda& agenda = world.agenda;

 private:
  Coordinator& start(std::size_t machine, std::size_t shards);
  void send(const std::string& key);
  void try_change(std::uint64_t number);

  std::vector<std::unique_ptr<Coordinator>> nodes_;          ///< Also the dead ones.
  std::size_t last_machine_ = 1;                             ///< The first two have the stores.
  std::map<std::string, std::optional<RequestId>> answers_;  ///< By key.
  std::uint64_t changes_ = 0;
  bool is_changing_ = false;
  // What the last change asks for.
  std::uint64_t version_ = 1;
  bool is_paused_ = false;
};

}  // namespace sakia::impl::sim::partitions
