#include "actors/node.hpp"

#include "actors/buckets/fake_clock_pool.hpp"
#include "actors/context.hpp"
#include "actors/divisible.hpp"
#include "actors/machine.hpp"
#include "actors/remote/peer_port.hpp"
#include "core/answer.hpp"
#include "core/machine.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"
#include "core/threads.hpp"
#include "core/units.hpp"
#include "net/run_on.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <mutex>

namespace sakia::impl {
namespace {

constexpr std::uint64_t smallest_store = 64 * limits::kib;
constexpr std::uint64_t largest_quota = 8192 * limits::gib;
/// CAF aborts or hangs if it cannot start a thread. It has four, and the loop and the archive one
/// each.
constexpr std::size_t node_threads = 6;
/// A server's allocator starts up to three more meanwhile, and an app needs three processes anyway.
constexpr std::size_t server_threads = node_threads + 6;

NodeOptions with_defaults(NodeOptions options) {
  constexpr std::size_t least_executors = 4;
  if (options.executors == 0) {
    options.executors = std::clamp(usable_cores(), least_executors, limits::executors);
  }
  if (options.store_size == 0) options.store_size = share_of_memory(2);
  if (options.data_folder.empty()) options.data_folder = default_data_folder();
  options.data_folder = std::filesystem::absolute(options.data_folder);

  if (options.executors > limits::executors) {
    throw UsageError{"at most " + std::to_string(limits::executors) + " executors are possible"};
  }
  if (options.store_size < smallest_store || options.store_size > largest_quota) {
    throw UsageError{"the store's size must be from " + format_size(smallest_store) + " to " +
                     format_size(largest_quota)};
  }
  if (options.spill_quota > largest_quota) {
    throw UsageError{"the spill quota must be at most " + format_size(largest_quota)};
  }
  return options;
}

/// Threads that start meanwhile take no signals, which belong to the embedding program.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    ::sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) ::sigdelset(&all, fault);
    ::pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// Those of the calling thread. Empty if they are not known.
cpu_set_t allowed_cores() {
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
  return cores;
}

/// Threads that start meanwhile may use those cores, whichever the calling thread is pinned to.
class OnCores {
 public:
  explicit OnCores(const cpu_set_t& cores) : differs_{!CPU_EQUAL(&cores, &before_)} {
    if (differs_) ::sched_setaffinity(0, sizeof cores, &cores);
  }
  OnCores(const OnCores&) = delete;
  ~OnCores() {
    if (differs_) ::sched_setaffinity(0, sizeof before_, &before_);
  }

 private:
  const cpu_set_t before_ = allowed_cores();
  const bool differs_;
};

}  // namespace

class Node::Impl {
 public:
  explicit Impl(NodeOptions options)
      : own_machine{std::make_unique<Machine>(std::move(options))},
        machine{*own_machine},
        context{machine.shard(0)},
        coordinator{machine.coordinator_of(0)} {
    if (fake_pool != nullptr) run_on(context.loop, [this] { fake_pool->join_loop(); });
  }

  Impl(Machine& shared, NodeOptions options)
      : machine{shared},
        context{machine.add_shard(std::move(options))},
        coordinator{machine.coordinator_of(context.shard)} {}

  ~Impl() {
    if (machine.is_own_thread()) {
      log(LogLevel::error, "a handler destroyed its own runtime, which would wait for it for ever");
      std::abort();
    }
    if (fake_pool != nullptr) run_on(context.loop, [this] { fake_pool->leave_loop(); });
    caf::anon_send_exit(coordinator, caf::exit_reason::user_shutdown);
    context.loop.stop();
  }

  void forbid_own_thread(const char* call) const {
    if (!machine.is_own_thread()) return;
    throw UsageError{std::string{call} + " waits for the runtime, so a handler must not call it"};
  }

  /// Calls that come faster than the coordinator takes them share one message.
  void send(CoordinatorCall call) {
    calls.add(std::move(call),
              [this](auto batch) { caf::anon_send(coordinator, msg::Calls{std::move(batch)}); });
  }
  void tell(const AppHandle& app, Event event) {
    send(to_coordinator::Tell{app.id, std::move(event)});
  }

  [[nodiscard]] std::shared_ptr<CollectionCatalog> new_catalog() const {
    return std::make_shared<CollectionCatalog>(std::make_shared<Arena>(context.collection_budget));
  }

  const cpu_set_t cores = allowed_cores();     ///< Of its thread.
  const std::unique_ptr<Machine> own_machine;  ///< Only the first shard has it.
  Machine& machine;
  NodeContext& context;
  FakeClockPool* const fake_pool = dynamic_cast<FakeClockPool*>(&machine.system().scheduler());
  const CoordinatorActor coordinator;
  JointBatch<CoordinatorCall>::Producer calls;
  std::shared_ptr<PeerPort> port;  ///< In a cluster.
};

Node::Node(NodeOptions options) {
  const SignalsBlocked blocked;
  options = with_defaults(std::move(options));
  require_room_for_threads(options.recorder != nullptr ? server_threads : node_threads);
  impl_ = std::make_unique<Impl>(std::move(options));
  run_on(loop(), [] {});  // The coordinator has then started the archive's thread.
}

Node::Node(Node& first, NodeOptions options) {
  Machine& machine = first.impl_->machine;
  const NodeOptions& shared = machine.shard(0).options;
  if (shared.fake_time) throw UsageError{"a node with a fake clock has only one shard"};
  options.executors = shared.executors;
  options.store_size = shared.store_size;
  options.spill_quota = shared.spill_quota;
  options.app_percent = shared.app_percent;
  options.data_folder = shared.data_folder;
  options.clock = shared.clock;
  options.sandbox = shared.sandbox;
  options.fake_time.reset();
  options.cluster.reset();
  const SignalsBlocked blocked;
  const OnCores as_first{first.impl_->cores};
  impl_ = std::make_unique<Impl>(machine, std::move(options));
}

Node::~Node() = default;

Loop& Node::loop() { return impl_->context.loop; }

AppHandle Node::load(std::shared_ptr<const Plan> plan, OutcomeHandler on_firing) {
  return load(std::move(plan), std::move(on_firing), false);
}

void Node::check_sinks(const std::shared_ptr<const Plan>& plan) const {
  impl::check_sinks(plan, impl_->context.options);
}

AppHandle Node::load_for_peer(std::shared_ptr<const Plan> plan) {
  return load(std::move(plan), {}, true);
}

AppHandle Node::load(std::shared_ptr<const Plan> plan, OutcomeHandler on_firing, bool is_for_peer) {
  impl_->forbid_own_thread("loading an app");
  const NodeOptions& options = impl_->context.options;
  Setup setup = make_setup(*plan);
  setup.logs_output = options.recorder != nullptr;
  setup.use(options.secrets ? options.secrets(plan->spec)
                            : secrets_from_environment(plan->spec.secrets));
  // Executors keep their slabs while idle, so together these stay a small part of the store.
  setup.slab_size = std::clamp(std::bit_floor(options.store_size / 32 / options.executors),
                               limits::kib, limits::mib);
  Launch launch = options.sandbox ? options.sandbox->launch(*plan, setup) : plain_launch(*plan);
  const Duration begun = uptime();
  auto processes = start_app_processes(launch, setup);
  auto store = std::make_shared<AppStore>(
      impl_->context.budget.for_app(impl_->machine.context().app_quotas, plan->spec.name));
  AppHandle app{impl_->machine.new_app_id(), std::move(plan), std::move(store)};
  app.boot_time = uptime() - begun;
  app.loader = impl_->context.shard;
  app.loaded_as = app.id;
  app.forks_executors = setup.forks_executors;
  caf::anon_send(
      impl_->coordinator,
      msg::Load{std::make_shared<const AppContext>(AppContext{
                    app.id, app.plan, app.store, std::move(setup), std::move(launch), is_for_peer}),
                std::move(processes), std::move(on_firing)});
  impl_->calls.start_anew();  // Its requests must not overtake it.
  return app;
}

AppHandle Node::join(const AppHandle& loaded, OutcomeHandler on_firing) {
  const bool is_served = impl_->context.options.recorder != nullptr;
  if (!has_independent_requests(*loaded.plan) &&
      !(is_served && may_span_served_shards(loaded, false))) {
    throw UsageError{"the app " + quote(loaded.plan->spec.name) + " must stay on one shard"};
  }
  if (loaded.loader == impl_->context.shard) throw Error{"a shard cannot join its own version"};
  if (impl_->context.options.cluster) throw Error{"a shard of a cluster cannot join a version"};
  if (impl_->machine.shard(loaded.loader).executors() == 0) {
    throw Error{"a node that is no worker has no executors to share"};
  }
  AppHandle app = loaded;
  app.id = impl_->machine.new_app_id();
  caf::anon_send(
      impl_->coordinator,
      msg::Join{std::make_shared<const AppContext>(AppContext{app.id, app.plan, app.store, {}, {}}),
                impl_->machine.coordinator_of(app.loader), app.loaded_as, std::move(on_firing)});
  impl_->calls.start_anew();
  return app;
}

void Node::start_request(const AppHandle& app, RequestStart start) {
  const bool is_embedded =
      impl_->context.options.recorder == nullptr;  // A server has its own limits.
  std::atomic<std::uint64_t>& active = impl_->context.active_requests;
  if (start.on_end && ++active > limits::active_requests && is_embedded) {
    --active;
    throw Error{"overloaded: " + std::to_string(limits::active_requests) +
                " requests are active, which is the limit (wait for some to end)"};
  }
  impl_->send(to_coordinator::StartRequest{app.id, std::move(start)});
}

void Node::cancel(const AppHandle& app, RequestId request) {
  impl_->tell(app, event::Cancel{request});
}

void Node::drain(const AppHandle& app, std::optional<Duration> timeout) {
  impl_->forbid_own_thread("draining");
  auto done = std::make_shared<std::promise<void>>();
  impl_->send(to_coordinator::Drain{app.id, timeout, answer_with([done] { done->set_value(); })});
  done->get_future().wait();
}

Time Node::advance(Duration duration) {
  impl_->forbid_own_thread("advancing the clock");
  if (!impl_->context.options.fake_time) throw UsageError{"only a fake clock can be advanced"};
  if (duration < Duration{}) throw UsageError{"the clock cannot go back"};
  auto done = std::make_shared<std::promise<Time>>();
  auto time = done->get_future();
  caf::anon_send(impl_->coordinator, msg::Skip{duration, std::move(done)});
  return time.get();
}

const std::filesystem::path& Node::data_folder() const {
  return impl_->context.options.data_folder;
}

void Node::fail(const std::string& cause) {
  const auto thrown = std::make_exception_ptr(Error{cause});
  caf::anon_send(caf::actor_cast<caf::actor>(impl_->coordinator),
                 caf::exit_msg{{}, detail::as_exit_reason(thrown)});
}

Time Node::now() const { return impl_->context.loop.clock().now(); }

void Node::install(std::vector<Deployment> versions, Streams stored, std::function<void()> done) {
  impl_->send(to_coordinator::Install{std::move(versions),
                                      std::make_shared<Streams>(std::move(stored)),
                                      done ? answer_with(std::move(done)) : nullptr});
}

void Node::retire(const AppHandle& app, std::function<void()> done) {
  impl_->send(to_coordinator::Retire{app.id, answer_with(std::move(done))});
}

void Node::remove(std::string name, std::function<void()> done) {
  impl_->send(to_coordinator::Remove{std::move(name), answer_with(std::move(done))});
}

void Node::renew_secrets(std::string name, std::function<void()> done) {
  caf::anon_send(impl_->coordinator,
                 msg::RenewSecrets{std::move(name), answer_with(std::move(done))});
}

void Node::control(const AppHandle& app, Controls controls) {
  impl_->tell(app, event::Control{std::make_shared<const Controls>(std::move(controls))});
}

void Node::warm(const AppHandle& app, std::size_t executors,
                std::function<void(std::string)> done) {
  const std::string unanswered = "the app's actors have stopped";
  impl_->tell(app, event::Warm{executors, answer_with(unanswered, std::move(done))});
}

void Node::put(const AppHandle& app, Put put, std::function<void(PutResult)> done) {
  impl_->tell(app, event::PutInto{std::make_shared<const Put>(std::move(put)),
                                  answer_with(PutResult::try_again, std::move(done))});
}

std::shared_ptr<CollectionCatalog> Node::new_catalog() const { return impl_->new_catalog(); }

void Node::snapshot(const AppHandle& app, std::string collection,
                    std::function<void(std::optional<RowTable>)> done) {
  impl_->send(to_coordinator::Snapshot{app.id, std::move(collection),
                                       answer_with(std::optional<RowTable>{}, std::move(done))});
}

void Node::import(const AppHandle& app, CollectionIndex collection, std::vector<Row> rows,
                  std::function<void(PutResult)> done) {
  impl_->tell(app,
              event::Import{collection, std::make_shared<const std::vector<Row>>(std::move(rows)),
                            answer_with(PutResult::try_again, std::move(done))});
}

void Node::store_call(const AppHandle& app, RemoteAsyncCall call,
                      std::function<void(std::string)> done) {
  const std::string unanswered = "the app's coordinator is out of reach";
  impl_->send(
      to_coordinator::StoreCall{app.id, std::move(call), answer_with(unanswered, std::move(done))});
}

void Node::flush(const AppHandle& app, Duration timeout, std::function<void(bool)> done) {
  impl_->tell(app, event::Flush{timeout, answer_with(false, std::move(done))});
}

void Node::feed(std::string name, TriggerFeed feed) {
  impl_->send(to_coordinator::Feed{std::move(name), std::move(feed)});
}

void Node::inspect(const AppHandle& app, RequestId request,
                   std::function<void(RequestActivity)> done) {
  impl_->tell(app, event::InspectRequest{request, answer_with(RequestActivity{}, std::move(done))});
}

void Node::inspect(const AppHandle& app, std::function<void(AppActivity)> done) {
  impl_->tell(app, event::InspectApp{answer_with(idle_activity(*app.plan), std::move(done))});
}

PeerListener& Node::connect(Peers& peers) {
  if (!impl_->context.options.cluster) throw Error{"this node is no part of a cluster"};
  const auto post = [impl = impl_.get()](PeerEvent event) {
    impl->send(to_coordinator::FromNetwork{std::make_shared<PeerEvent>(std::move(event))});
  };
  impl_->port = std::make_shared<PeerPort>(peers, post);
  post({PeerEvent::Connected{impl_->port}});
  return *impl_->port;
}

void Node::disconnect() {
  if (impl_->port) impl_->port->close();
}

void Node::take_no_work() { impl_->send(to_coordinator::TakeNoWork{}); }

ClusterCounts Node::cluster_counts() const {
  const std::lock_guard lock{impl_->context.counts_mutex};
  return impl_->context.cluster_counts;
}

Status Node::status() const { return impl_->machine.status(impl_->context.shard); }

}  // namespace sakia::impl
