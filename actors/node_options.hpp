#pragma once

#include "actors/coordinator/recorder.hpp"
#include "actors/remote/peers.hpp"
#include "core/clock.hpp"
#include "core/ids.hpp"
#include "core/limits.hpp"
#include "core/plan.hpp"
#include "core/secrets.hpp"
#include "core/spec.hpp"

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

namespace sakia::impl {

/// One attempt on a timeline, or a partial result of one. The views are valid during the call that
/// gives it.
struct Span {
  std::string_view app;
  std::string_view function;
  RequestId request;
  ExecutorId executor{};
  std::uint32_t attempt = 1;
  Time start;
  Time end;
  std::string_view error;  ///< Empty if it returned.
  AppId version{};
  FunctionIndex function_index = 0;
  /// These two tell the request's invocations apart.
  std::uint64_t serial = 0;
  std::uint64_t hop = 0;
  NodeId node{};       ///< Set if it ran on another node of a cluster.
  RequestId parent{};  ///< Set if the request is a child, and runs on this node.
  /// If set, the attempt has published this at `start`, and goes on.
  std::optional<std::string_view> published{};
  /// If not 0, `published` is empty, and stands for so many that were dropped between two nodes.
  std::uint64_t missed = 0;
  std::uint64_t remote_task = 0;  ///< Set if it ran for an owner shard on another node.
};

class GateRecorder;
class Sandbox;

/// Two parts of a cold start.
enum class StartPhase {
  boot,   ///< From nothing to a zygote that has initialised the code.
  ready,  ///< From the wish for an executor, until it can take work.
};

struct NodeOptions {
  std::size_t executors = 0;                     ///< For each app. 0: the cores, at least 4.
  std::uint64_t store_size = 0;                  ///< 0: half the machine's memory.
  std::uint64_t spill_quota = 64 * limits::gib;  ///< 0 turns spilling off.
  /// How much an app may take of the room that the other apps leave, unless it is the only one.
  std::uint32_t app_percent = 75;
  std::filesystem::path data_folder;         ///< Empty: `default_data_folder()`.
  std::function<void(const Span&)> on_span;  ///< Called on the node's thread.
  /// Stops the clock of triggers and deadlines at this time; only `Node::advance` moves it.
  std::optional<Time> fake_time;
  Clock clock;  ///< A server's goes on from its last run.
  /// Makes it a server's node, which takes checkpoints, and whose requests come by `resume`.
  Recorder* recorder = nullptr;
  /// Makes a server's node part of a cluster.
  std::optional<ClusterOptions> cluster;

  // For a server.
  /// An app's secrets as they are now. It must not block, and may throw `Error`. Without it, they
  /// are this process's variables.
  std::function<SecretsPtr(const AppSpec&)> secrets;
  std::shared_ptr<const Sandbox> sandbox;  ///< Null for none.
  /// How long an app with no executor keeps its zygote, and how many such apps do.
  Duration sleep_after = std::chrono::minutes{15};
  std::size_t snapshots = 32;
  std::function<void(AppId, StartPhase, Duration)> on_start;  ///< Called on the node's thread.
  std::size_t most_firings = limits::active_firings;          ///< Of each version, at once.
  GateRecorder* gates = nullptr;
};

}  // namespace sakia::impl
