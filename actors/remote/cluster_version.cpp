#include "actors/remote/cluster_version.hpp"

#include "actors/remote/message_objects.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// After so long with no work, a remote shard gives back its free pages, and a draining one its
/// requests.
constexpr Duration idle_time = std::chrono::seconds{1};

template <class T, class... Kinds>
constexpr bool is_one_of = (std::is_same_v<T, Kinds> || ...);

}  // namespace

ClusterVersion::~ClusterVersion() {
  forget_actors();
  for (auto& [worker, forget] : context_.object_directory.sweep(true)) {
    context_.send(worker, std::move(forget));
  }
  publish({});
}

void ClusterVersion::coordinate(VersionId id, CheckpointCoordinator& checkpoint_coordinator,
                                ReplicationTransport& replication_transport, CodeName code) {
  context_.id = id;
  message::Open open{std::move(code)};
  const auto replication = checkpoint_coordinator.replication_of(context_.app.id);
  if (replication) replication_transport.connect(replication, open);
  shard_manager_.emplace(context_, checkpoint_coordinator, open);
  if (replication)
    placement_controller_.emplace(context_, checkpoint_coordinator, *shard_manager_,
                                  open.code.deployment);
  if (!context_.outbox.takes_work) find_workers();
}

void ClusterVersion::find_workers() {
  if (shard_manager_) shard_manager_->keep_some();
}

void ClusterVersion::open_remote_shard(VersionId id, NodeId coordinator,
                                       ReplicationTransport& replication_transport,
                                       message::Open open, std::shared_ptr<void> files) {
  context_.id = id;
  remote_shard_.emplace(context_, coordinator, std::move(files));
  context_.outbox.load.subscribe(coordinator);
  if (!context_.app.access) return;
  context_.app.access->attach(replication_transport.follow(coordinator, open));
  local_calls_.emplace(context_, replication_transport, coordinator, std::move(open));
}

std::vector<Event> ClusterVersion::take_events() {
  std::vector<Event> events = remote_shard_->take_events();
  // The coordinator would take a commit batch for one of the last engine.
  if (local_calls_ && remote_shard_->is_announced() && !context_.loss)
    local_calls_->add_events(events);
  request_count_ += std::ranges::count_if(events, [](const Event& event) {
    return std::holds_alternative<event::StartRequest>(event);
  });
  return events;
}

bool ClusterVersion::become_orphan() {
  if (!local_calls_ || !local_calls_->become_orphan()) return false;
  for (const auto& [peer, session] : context_.outbox.sessions) on_down(peer, {});
  context_.id = {};  // Nobody knows that one, so what it still sends has no effect.
  context_.loss = {"its coordinator is out of reach, and only calls on eventual collections go on"};
  return true;
}

void ClusterVersion::count_ends(const std::vector<News>& news) {
  for (const News& item : news) {
    if (std::holds_alternative<Ended>(item)) --request_count_;
    if (const auto* batch = std::get_if<std::shared_ptr<news::CommitBatch>>(&item)) {
      request_count_ -= (*batch)->changes.ended.size();
    }
  }
}

void ClusterVersion::report(std::vector<message::Span> spans) {
  if (!remote_shard_) return;
  for (message::Span& span : spans) {
    const auto owner = task_runner_ ? task_runner_->owner_of(span.task_id) : std::nullopt;
    remote_shard_->add(std::move(span), owner);
  }
}

void ClusterVersion::on_start() {
  context_.scheduler = {};  // Commands from the time without actors went nowhere.
  forwarder_.emplace(context_);
  task_runner_.emplace(context_);
}

void ClusterVersion::forget_actors() {
  forwarder_.reset();
  task_runner_.reset();
  context_.scheduler = {};
  context_.queries.clear();
  request_count_ = 0;
  place_at_ = never;
}

void ClusterVersion::lose(const std::string& cause) {
  forget_actors();
  context_.loss.reset();
  if (shard_manager_) shard_manager_->on_own_loss();
  if (remote_shard_) remote_shard_->lose(cause);
  if (local_calls_) local_calls_->lose();
}

void ClusterVersion::hear(SchedulerReport report) {
  if (!forwarder_) return;
  context_.scheduler.hear(std::move(report.status));
  for (Referral& referral : report.referrals) {
    auto* event = std::get_if<Event>(&referral);
    const auto* dequeued = std::get_if<to_router::Dequeued>(&referral);
    if (event != nullptr && invocation_of(*event).remote_task != 0) {
      task_runner_->on(*event);
    } else if (dequeued != nullptr && dequeued->invocation->key().remote_task != 0) {
      task_runner_->on(*dequeued);
    } else {
      forwarder_->apply(std::move(referral));
    }
  }
  placed_here_ = 0;
  context_.needs_placing = true;
}

void ClusterVersion::place_work(Time now) {
  const PeerOutbox& outbox = context_.outbox;
  context_.scheduler.set_policy(
      {outbox.takes_work ? outbox.options.cluster.forward_after : Duration{}, outbox.takes_work,
       outbox.has_tree(), context_.object_directory.is_overflowing()});
  if (!context_.needs_placing && place_at_ > now) return;
  place_at_ = std::min(task_runner_->dequeue_waiting(now), forwarder_->place(now));
  context_.needs_placing = false;
  context_.object_directory.sweep_soon();

  const std::size_t unplaced = forwarder_->unplaced();
  if (shard_manager_ && unplaced > 0) shard_manager_->grow(unplaced);
  if (!remote_shard_) return;
  if (unplaced > 0) remote_shard_->want(unplaced);
  rest_at_ = now + idle_time;
}

void ClusterVersion::look_up(InvocationKey asker, message::Question question, LookUpHandler done) {
  if (!forwarder_) return;
  if (asker.remote_task == 0) return forwarder_->look_up(asker.request, question, std::move(done));
  task_runner_->look_up(RemoteTaskId{asker.remote_task}, std::move(question), std::move(done));
}

std::int64_t ClusterVersion::version_slots(NodeId hearer) const {
  const PeerOutbox& outbox = context_.outbox;
  if (!outbox.takes_work || !forwarder_) return no_free_slots;
  const std::size_t load =
      context_.scheduler.load() + task_runner_->fetching() + forwarder_->waiting();
  return static_cast<std::int64_t>(context_.executors() + task_runner_->count_of(hearer)) -
         static_cast<std::int64_t>(load);
}

std::int64_t ClusterVersion::allowance() const {
  const std::size_t of_node = context_.outbox.options.executors;
  const std::size_t spare = of_node - std::min(of_node, context_.executors());
  return published_.load + static_cast<std::int64_t>(spare);
}

std::int64_t ClusterVersion::crowding() const {
  return std::max<std::int64_t>(context_.outbox.load.total() - allowance(), 0);
}

std::int64_t ClusterVersion::free_slots() const {
  return std::max(version_slots() - crowding(), no_free_slots);
}

bool ClusterVersion::should_give_way() {
  const PeerOutbox& outbox = context_.outbox;
  if (crowding() == 0) return false;
  const Time now = outbox.now();
  if (!outbox.load.has_been_full_for(outbox.options.cluster.forward_after, now)) return false;
  const auto choice = context_.load_table.roomiest(now);
  if (choice && choice->free_slots > 0) return true;
  // With no more than a few, or a full cluster would load every app on every worker.
  find_workers();
  return false;
}

OwnerId ClusterVersion::place(const Checkpoint& checkpoint) {
  if (!shard_manager_ || context_.has_one_owner) return OwnerId::own;
  if (const auto owner =
          placement_controller_ ? placement_controller_->owner_for(checkpoint) : std::nullopt)
    return *owner;
  const PeerOutbox& outbox = context_.outbox;
  const std::int64_t own_free_slots = free_slots() - placed_here_;
  const bool stays =
      outbox.takes_work && (!forwarder_ || own_free_slots > 0 ||
                            (!forwarder_->is_pressed(outbox.now()) && !should_give_way()));
  const OwnerId owner = stays ? OwnerId::own : shard_manager_->place(own_free_slots);
  if (owner == OwnerId::own) ++placed_here_;
  return owner;
}

template <class Heard>
void ClusterVersion::on(NodeId from, Heard& message) {
  if constexpr (std::is_same_v<Heard, message::Forget>) {
    context_.object_directory.forget(message.blocks, from);
  } else if constexpr (is_one_of<Heard, message::Restart, message::Tell, message::Fetched,
                                 message::Shortlist>) {
    if (remote_shard_) remote_shard_->on(message);
  } else if constexpr (is_one_of<Heard, message::Ready, message::CannotLoad, message::Answer>) {
    if (shard_manager_) shard_manager_->on(from, message);
  } else if constexpr (std::is_same_v<Heard, message::SpansTaken>) {
    context_.spans[from].on(message);
  } else if constexpr (std::is_same_v<Heard, message::News>) {
    if (shard_manager_) shard_manager_->on(from, message, has_locators_);
  } else if constexpr (is_one_of<Heard, message::Rerun, message::MayStart, message::Stop,
                                 message::Found>) {
    if (task_runner_) task_runner_->on(from, message);
  } else if constexpr (is_one_of<Heard, message::Want, message::FreeSlots>) {
    on(from, std::as_const(message));
  } else if constexpr (is_one_of<Heard, message::Demand, message::Returned, message::Start>) {
    if (placement_controller_) placement_controller_->on(from, message);
  } else if constexpr (is_one_of<Heard, message::Routes, message::Accepted>) {
    if (local_calls_) local_calls_->on(message);
  } else if constexpr (!is_one_of<Heard, message::Open, message::Close, Note>) {
    if (forwarder_) forwarder_->on(from, message);
  }
}

void ClusterVersion::on(NodeId from, message::Run& run) {
  if (free_slots() == no_free_slots) {
    context_.send(from, message::Declined{run.task_id});
    return;
  }
  task_runner_->on(from, run);
  if (free_slots() < 0) context_.addressees.push_back(from);
}

void ClusterVersion::on(NodeId from, message::Spans& spans) {
  if (spans.number != 0) context_.send(from, message::SpansTaken{spans.number});
  if (shard_manager_) shard_manager_->on(from, spans);
  if (remote_shard_) remote_shard_->on(from, spans);
}

void ClusterVersion::on(NodeId from, const message::Want& want) {
  if (shard_manager_) shard_manager_->on(from, want, free_slots());
}

void ClusterVersion::on(NodeId from, const message::FreeSlots& free_slots) {
  context_.load_table.hear(from, free_slots);
  if (free_slots.free_slots == no_free_slots) leaving_.insert(from);
  if (forwarder_ && forwarder_->unplaced() > 0) context_.needs_placing = true;
}

bool ClusterVersion::on_message(NodeId from, PeerMessage& received) {
  auto& [message, envelope] = received;
  has_locators_ =
      std::ranges::any_of(envelope.objects, [](auto& o) { return o.locator.has_value(); });
  const std::vector<ObjectPtr> objects =
      context_.object_directory.resolve(std::move(envelope.objects));
  context_.object_directory.sweep_soon();
  attach_objects(message, objects, envelope.positions);
  if (has_locators_ && is_kept_by_sender(message))
    context_.object_directory.note_kept(objects, from);
  std::visit([&](auto& which) { on(from, which); }, message);
  return std::holds_alternative<message::Close>(message);
}

void ClusterVersion::on_down(NodeId peer, const std::string& reason) {
  if (task_runner_) task_runner_->on_down(peer);
  if (forwarder_) forwarder_->on_down(peer);
  if (shard_manager_) shard_manager_->on_down(peer, reason);
  if (placement_controller_) placement_controller_->on_down(peer);
  context_.load_table.remove(peer);
  context_.spans.erase(peer);
  leaving_.erase(peer);
  context_.object_directory.on_down(peer);
}

void ClusterVersion::rest() {
  rest_at_ = never;
  if (!forwarder_) return;
  if (context_.scheduler.status().running + forwarder_->forwarded() + task_runner_->size() > 0)
    return;
  if (!context_.scheduler.status().is_paused &&
      context_.scheduler.load() + forwarder_->waiting() > 0)
    return;
  context_.app.store->trim();
  if (request_count_ == 0) return;
  if (context_.outbox.takes_work || context_.loss) return;
  // The coordinator starts its own requests again elsewhere, but these would be lost.
  if (local_calls_ && local_calls_->has_requests()) return;
  context_.loss = {"the node drains"};
  context_.outbox.defer([] {});  // Losses are taken at the start of a turn.
}

void ClusterVersion::sweep() {
  for (auto& [worker, forget] : context_.object_directory.sweep())
    context_.send(worker, std::move(forget));
  for (const NodeId worker : leaving_) {
    if (!context_.load_table.is_done(worker)) continue;
    message::Forget forget = context_.object_directory.evacuate(worker);
    if (!forget.blocks.empty()) context_.send(worker, std::move(forget));
  }
}

void ClusterVersion::advance(Time now) {
  if (forwarder_) place_work(now);
  if (rest_at_ <= now) rest();
  if (placement_controller_) placement_controller_->advance(now, leaving_);
  if (local_calls_) local_calls_->advance(now);
  if (const auto& access = context_.app.access) {
    access->set_position(context_.outbox.takes_work, context_.outbox.has_tree());
  }
  if (remote_shard_ && !context_.outbox.takes_work) rest_at_ = std::min(rest_at_, now + idle_time);
  if (context_.object_directory.next_sweep() <= now) sweep();
  if (!context_.outbox.takes_work && !std::exchange(has_said_leaving_, true)) {
    const auto owners = context_.object_directory.owners();
    context_.addressees.insert(context_.addressees.end(), owners.begin(), owners.end());
  }
  publish(figures());
  if (remote_shard_) {
    const std::int64_t own = version_slots(remote_shard_->coordinator());
    remote_shard_->note_free_slots(own);
    remote_shard_->report(now, own);
  }
  if (context_.addressees.empty()) return;
  std::vector<NodeId> addressees = std::exchange(context_.addressees, {});
  if (context_.outbox.options.executors == 0) return;
  std::ranges::sort(addressees);
  addressees.erase(std::unique(addressees.begin(), addressees.end()), addressees.end());
  for (const NodeId node : addressees) {
    context_.send(node, message::FreeSlots{version_slots(node), context_.outbox.load.tell(node),
                                           allowance()});
  }
  context_.addressees.clear();
}

Time ClusterVersion::next_timer() const {
  return std::min({rest_at_, place_at_, context_.object_directory.next_sweep(),
                   remote_shard_ ? remote_shard_->next_timer() : never,
                   placement_controller_ ? placement_controller_->next_timer() : never,
                   local_calls_ ? local_calls_->next_timer() : never});
}

bool ClusterVersion::has_news() const {
  if (context_.loss || !context_.addressees.empty() || figures() != published_) return true;
  if (forwarder_ &&
      (context_.needs_placing || context_.scheduler.has_commands() || !context_.queries.empty())) {
    return true;
  }
  if (!remote_shard_) return false;
  return remote_shard_->has_events() ||
         (local_calls_ && local_calls_->has_events() && remote_shard_->is_announced());
}

ClusterVersion::Figures ClusterVersion::figures() const {
  // However long its queue is, a version takes no more of the node than its executors do.
  const std::size_t load =
      std::min({context_.scheduler.runnable() + (task_runner_ ? task_runner_->fetching() : 0),
                context_.executors(), context_.outbox.options.executors});
  return {.load = static_cast<std::int64_t>(load),
          .requests = request_count_,
          .invocations = task_runner_ ? task_runner_->size() : 0,
          .kept_objects = context_.object_directory.kept_count() +
                          (remote_shard_ ? remote_shard_->pinned_count() : 0)};
}

void ClusterVersion::publish(const Figures& next) {
  const Figures last = std::exchange(published_, next);
  context_.outbox.load.add(next.load - last.load);
  ClusterCounts& counts = context_.outbox.counts;
  counts.guest_requests += next.requests - last.requests;
  counts.guest_invocations += next.invocations - last.invocations;
  counts.kept_objects += next.kept_objects - last.kept_objects;
}

}  // namespace sakia::impl
