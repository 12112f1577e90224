#include "cli/cluster/commands.hpp"
#include "cli/cluster/local_migration.hpp"
#include "cli/cluster/local_node.hpp"
#include "cli/cluster/local_stores.hpp"
#include "core/clock.hpp"
#include "core/limits.hpp"
#include "core/machine.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <list>
#include <thread>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_local_nodes = 64;
constexpr Duration node_start_time = 5min;  ///< It may have plug-ins and apps to compile.
constexpr Duration node_exit_time = 15s;    ///< After its `drain_time`.

sem_t has_news;
std::atomic<bool> is_asked_to_stop{false};

void watch_signals() {
  ::sem_init(&has_news, 0, 0);
  std::signal(SIGCHLD, [](int) { ::sem_post(&has_news); });
  for (const int signal : {SIGTERM, SIGINT}) {
    std::signal(signal, [](int which) {
      if (is_asked_to_stop.exchange(true)) ::_exit(128 + which);
      ::sem_post(&has_news);
    });
  }
}

SharedConfig read_options(const Arguments& given, std::size_t nodes) {
  Words options;
  for (auto pair = given.pairs().begin(); pair != given.pairs().end(); pair += 2) {
    if (*pair != "--nodes") options.insert(options.end(), pair, pair + 2);
  }
  SharedConfig shared = read_shared_config(options);
  NodeOptions& node = shared.config.service.node;
  if (node.data_folder.empty()) node.data_folder = default_data_folder();
  if (node.store_size == 0) node.store_size = share_of_memory(2 * nodes);
  return shared;
}

class LocalCluster {
 public:
  LocalCluster(SharedConfig shared, std::size_t nodes)
      : shared_{std::move(shared)},
        ports_(nodes),
        places_{choose_places()},
        folder_{shared_.config.service.node.data_folder, places_},
        stores_{folder_} {}

  /// The first node starts last, so whoever finds it healthy finds all the others too.
  void start() {
    migrate_local_folder(folder_, stores_.as_cluster(folder_));
    const std::span<const LocalPlace> places{places_};
    if (!start_nodes(places.subspan(1)) || !start_nodes(places.first(1))) return;
    std::string gateways = nodes_.back().url();
    for (const LocalNode& node : nodes_) {
      if (&node != &nodes_.back()) gateways += "," + node.url();
    }
    log(LogLevel::info, "a cluster of " + counted(nodes_.size(), "node") + " is ready at " +
                            gateways + " with its state in " + folder_.path().string());
  }

  void supervise() {
    while (!is_asked_to_stop) {
      stores_.revive();
      nodes_.remove_if(report_if_ended);
      ::sem_wait(&has_news);
    }
  }

  /// Gives whether all have drained.
  bool stop() {
    for (const LocalNode& node : nodes_) {
      node.process().signal(SIGTERM);
      node.process().signal(SIGCONT);
    }
    const Duration deadline = uptime() + shared_.config.service.drain_time + node_exit_time;
    bool is_clean = true;
    for (const LocalNode& node : nodes_) {
      const std::optional<int> status = node.process().await_exit(deadline - uptime());
      // One that has only just started has no handler yet.
      if (status && (*status == 0 || *status == 128 + SIGTERM)) continue;
      log(LogLevel::error,
          node.name() + (status ? " has ended with status " + std::to_string(*status)
                                : " does not stop; killing it"));
      is_clean = false;
    }
    return is_clean;
  }

 private:
  [[nodiscard]] std::vector<LocalPlace> choose_places() const {
    std::vector<LocalPlace> places;
    for (const ReservedPort& port : ports_) {
      places.push_back(
          {"node-" + std::to_string(places.size() + 1), parse_address(port.address())});
    }
    Address first = shared_.config.listen;
    if (first.port == 0) first.port = places.front().listen.port;
    // An address that cannot be had is told before anything starts.
    places.front() = {places.front().node, Listener::open(first).address, true};
    return places;
  }

  /// Gives false if it was asked to stop meanwhile.
  bool start_nodes(std::span<const LocalPlace> places) {
    std::vector<const LocalNode*> starting;
    for (const LocalPlace& place : places) {
      const auto file = folder_.set_up_node(place, shared_, stores_.etcd_address(),
                                            stores_.postgres_connection());
      starting.push_back(&nodes_.emplace_back(place, file, shared_.config));
    }
    for (const Duration deadline = uptime() + node_start_time; !is_asked_to_stop;) {
      std::erase_if(starting, has_started);
      if (starting.empty()) return true;
      if (uptime() > deadline) {
        throw Error{starting.front()->name() + " is not healthy after " +
                    format_duration(node_start_time) + "; see its log above"};
      }
      std::this_thread::sleep_for(10ms);
    }
    return false;
  }

  static bool has_started(const LocalNode* node) {
    const std::optional<int> status = node->process().exit_status();
    if (!status) return node->is_healthy();
    const std::string message = node->name() + " did not start; see its log above";
    if (status == static_cast<int>(ExitStatus::wrong_call)) throw UsageError{message};
    throw Error{message};
  }

  static bool report_if_ended(const LocalNode& node) {
    const std::optional<int> status = node.process().exit_status();
    if (!status) return false;
    log(LogLevel::warn, node.name() + " has ended with status " + std::to_string(*status) +
                            "; to bring it back, run: sakia serve --config " +
                            node.file().string());
    return true;
  }

  const SharedConfig shared_;
  const std::vector<ReservedPort> ports_;
  const std::vector<LocalPlace> places_;
  const LocalFolder folder_;
  LocalStores stores_;
  std::list<LocalNode> nodes_;
};

}  // namespace

ExitStatus run_local_cluster(const Arguments& given) {
  const std::size_t nodes = given.count("--nodes", most_local_nodes).value_or(3);
  SharedConfig shared = read_options(given, nodes);
  LocalServer::check_installed();
  watch_signals();
  const LogFormat format = shared.config.log_format;
  const ServerLog own_log{{.format = format}};
  try {
    LocalCluster cluster{std::move(shared), nodes};
    cluster.start();
    cluster.supervise();
    return cluster.stop() ? ExitStatus::success : ExitStatus::failure;
  } catch (const Error& error) {
    if (format != LogFormat::json) throw;
    log(LogLevel::error, error.what());
    const bool is_usage = dynamic_cast<const UsageError*>(&error) != nullptr;
    return is_usage ? ExitStatus::wrong_call : ExitStatus::failure;
  }
}

}  // namespace sakia::impl
