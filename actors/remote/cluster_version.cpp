#include "actors/remote/cluster_version.hpp"

#include "actors/remote/codec.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// After so long with no work, a tenant gives back its free pages, and a draining one its requests.
constexpr Duration idle_time = std::chrono::seconds{1};

template <class T, class... Kinds>
constexpr bool is_one_of = (std::is_same_v<T, Kinds> || ...);

}  // namespace

Site::~Site() {
  attach(static_cast<Dispatcher*>(nullptr));
  for (auto& [worker, forget] : outpost_.catalog.sweep(true)) {
    outpost_.send(worker, std::move(forget));
  }
}

void Site::coordinate(VersionId id, Keeper& keeper, Vaults& vaults, CodeName code) {
  outpost_.id = id;
  message::Open open{std::move(code)};
  const auto steward = keeper.steward_of(outpost_.app.id);
  if (steward) vaults.connect(steward, open);
  branches_.emplace(outpost_, keeper, open);
  if (steward) director_.emplace(outpost_, keeper, *branches_, open.code.deployment);
  if (!outpost_.post.takes_work) find_workers();
}

void Site::find_workers() {
  if (branches_) branches_->keep_some();
}

void Site::rent(VersionId id, NodeId coordinator, Vaults& vaults, message::Open open,
                std::shared_ptr<void> files) {
  outpost_.id = id;
  tenant_.emplace(outpost_, coordinator, std::move(files));
  if (!outpost_.app.access) return;
  outpost_.app.access->vault = vaults.follow(coordinator, open);
  outlet_.emplace(outpost_, vaults, coordinator, std::move(open));
}

std::vector<Event> Site::take_events() {
  std::vector<Event> events = tenant_->take_events();
  // The coordinator would take a cut for one of the last ledger.
  if (outlet_ && tenant_->is_announced() && !outpost_.loss) outlet_->add_events(events);
  return events;
}

bool Site::become_orphan() {
  if (!outlet_ || !outlet_->become_orphan()) return false;
  for (const auto& [peer, session] : outpost_.post.sessions) on_down(peer, {});
  outpost_.id = {};  // Nobody knows that one, so what it still sends has no effect.
  outpost_.loss = {"its coordinator is out of reach, and only calls on eventual collections go on"};
  return true;
}

void Site::attach(Dispatcher* dispatcher) {
  forwarder_.reset();
  guests_.reset();
  outpost_.events.clear();
  outpost_.needs_dispatch = false;
  dispatcher_ = dispatcher;
  if (dispatcher == nullptr) return;
  forwarder_.emplace(outpost_, *dispatcher);
  guests_.emplace(outpost_, *dispatcher);
}

void Site::lose(const std::string& cause) {
  attach(static_cast<Dispatcher*>(nullptr));
  outpost_.ledger = nullptr;
  outpost_.loss.reset();
  if (branches_) branches_->on_own_loss();
  if (tenant_) tenant_->lose(cause);
  if (outlet_) outlet_->lose();
}

void Site::pass_on_events() {
  for (Event& event : dispatcher_->out.events) {
    if (!guests_->take(event)) forwarder_->take(event);
  }
  dispatcher_->out.events.clear();
}

Time Site::dispatch(Time now, bool store_is_tight) {
  pass_on_events();
  // Functions must not fill the room for what overflows faster than Redis empties it.
  const Quota& overflow = *outpost_.app.store->budget().overflow;
  dispatcher_->hold(outpost_.catalog.is_overflowing() && overflow.taken > overflow.limit / 2);
  dispatcher_->dispatch(now, store_is_tight);
  pass_on_events();
  const Time next = std::min(guests_->decline_waiting(now), forwarder_->place(now));
  dispatcher_->out.events.swap(outpost_.events);
  outpost_.needs_dispatch = false;
  outpost_.catalog.stir();
  placed_here_ = 0;

  const std::size_t unplaced = forwarder_->unplaced();
  if (branches_ && unplaced > 0) branches_->grow(unplaced);
  if (tenant_) {
    if (unplaced > 0) tenant_->want(unplaced);
    tenant_->note_room(room(tenant_->coordinator()));
    if (rest_at_ == never) outpost_.post.wake();
    rest_at_ = now + idle_time;
  }
  return next;
}

void Site::look_up(InvocationKey asker, message::Question question, LookUpHandler done) {
  if (dispatcher_ == nullptr) return;
  if (asker.guest == 0) return forwarder_->look_up(asker.request, question, std::move(done));
  guests_->look_up(Errand{asker.guest}, std::move(question), std::move(done));
}

std::int64_t Site::room(NodeId hearer) const {
  const Post& post = outpost_.post;
  if (!post.takes_work || dispatcher_ == nullptr) return no_room;
  const std::size_t load = dispatcher_->load() + guests_->fetching() + forwarder_->waiting();
  return static_cast<std::int64_t>(dispatcher_->size() + guests_->count_of(hearer)) -
         static_cast<std::int64_t>(load);
}

HomeId Site::place(const Checkpoint& checkpoint) {
  if (!branches_ || outpost_.has_one_home) return HomeId::own;
  if (const auto home = director_ ? director_->home_for(checkpoint) : std::nullopt) return *home;
  const Post& post = outpost_.post;
  const std::int64_t own_room = room() - placed_here_;
  const bool stays =
      post.takes_work && (!forwarder_ || own_room > 0 || !forwarder_->is_pressed(post.now()));
  const HomeId home = stays ? HomeId::own : branches_->place(own_room);
  if (home == HomeId::own) ++placed_here_;
  return home;
}

template <class Heard>
void Site::on(NodeId from, Heard& message) {
  if constexpr (std::is_same_v<Heard, message::Forget>) {
    outpost_.catalog.forget(message.blocks, from);
  } else if constexpr (is_one_of<Heard, message::Restart, message::Tell, message::Fetched,
                                 message::Shortlist>) {
    if (tenant_) tenant_->on(message);
  } else if constexpr (is_one_of<Heard, message::Ready, message::CannotLoad, message::Answer,
                                 message::Spans>) {
    if (branches_) branches_->on(from, message);
  } else if constexpr (std::is_same_v<Heard, message::News>) {
    if (branches_) branches_->on(from, message, has_offers_);
  } else if constexpr (is_one_of<Heard, message::Rerun, message::Stop, message::Found>) {
    if (guests_) guests_->on(from, message);
  } else if constexpr (is_one_of<Heard, message::Want, message::Room>) {
    on(from, std::as_const(message));
  } else if constexpr (is_one_of<Heard, message::Demand, message::Returned, message::Start>) {
    if (director_) director_->on(from, message);
  } else if constexpr (is_one_of<Heard, message::Routes, message::Accepted>) {
    if (outlet_) outlet_->on(message);
  } else if constexpr (!is_one_of<Heard, message::Open, message::Close, Note>) {
    if (forwarder_) forwarder_->on(from, message);
  }
}

void Site::on(NodeId from, message::Run& run) {
  if (room() == no_room) {
    outpost_.send(from, message::Declined{run.errand});
    return;
  }
  guests_->on(from, run);
  if (room() < 0) outpost_.addressees.push_back(from);
}

void Site::on(NodeId from, const message::Want& want) {
  if (branches_) branches_->on(from, want, room());
}

void Site::on(NodeId from, const message::Room& room) {
  outpost_.roster.hear(from, room.room);
  if (room.room == no_room) leaving_.insert(from);
  if (forwarder_ && forwarder_->unplaced() > 0) outpost_.needs_dispatch = true;
}

bool Site::on_frame(NodeId from, Frame frame) {
  has_offers_ = std::ranges::any_of(frame.objects, [](auto& o) { return o.offer.has_value(); });
  const std::vector<ObjectPtr> objects = outpost_.catalog.resolve(std::move(frame.objects));
  outpost_.catalog.stir();
  Message message = unpack_message(frame.message, objects);
  if (has_offers_ && is_kept_by_sender(message)) outpost_.catalog.lend(objects, from);
  std::visit([&](auto& which) { on(from, which); }, message);
  return std::holds_alternative<message::Close>(message);
}

void Site::on_down(NodeId peer, const std::string& reason) {
  if (guests_) guests_->on_down(peer);
  if (forwarder_) forwarder_->on_down(peer);
  if (branches_) branches_->on_down(peer, reason);
  if (director_) director_->on_down(peer);
  outpost_.roster.remove(peer);
  leaving_.erase(peer);
  outpost_.catalog.on_down(peer);
}

void Site::rest() {
  rest_at_ = never;
  if (dispatcher_ == nullptr) return;
  if (dispatcher_->running() + forwarder_->forwarded() + guests_->size() > 0) return;
  if (!dispatcher_->is_paused() && dispatcher_->load() + forwarder_->waiting() > 0) return;
  outpost_.app.store->trim();
  if (outpost_.ledger == nullptr || !outpost_.ledger->has_requests()) return;
  if (outpost_.post.takes_work || outpost_.loss) return;
  outpost_.loss = {"the node drains"};
  outpost_.post.defer([] {});  // Losses are taken at the start of a turn.
}

void Site::sweep() {
  for (auto& [worker, forget] : outpost_.catalog.sweep()) outpost_.send(worker, std::move(forget));
  for (const NodeId worker : leaving_) {
    if (!outpost_.roster.is_done(worker)) continue;
    message::Forget forget = outpost_.catalog.evacuate(worker);
    if (!forget.blocks.empty()) outpost_.send(worker, std::move(forget));
  }
}

void Site::advance(Time now) {
  if (rest_at_ <= now) rest();
  if (director_) director_->advance(now, leaving_, dispatcher_);
  if (outlet_) outlet_->advance(now, dispatcher_);
  if (const auto& access = outpost_.app.access) access->runs_here = outpost_.post.takes_work;
  if (tenant_ && !outpost_.post.takes_work) rest_at_ = std::min(rest_at_, now + idle_time);
  if (outpost_.catalog.next_sweep() <= now) sweep();
  if (!outpost_.post.takes_work && !std::exchange(has_said_leaving_, true)) {
    const auto homes = outpost_.catalog.homes();
    outpost_.addressees.insert(outpost_.addressees.end(), homes.begin(), homes.end());
  }
  if (tenant_) {
    const std::int64_t own = room(tenant_->coordinator());
    tenant_->note_room(own);
    tenant_->report(now, own);
  }
  if (outpost_.addressees.empty()) return;
  std::vector<NodeId> addressees = std::exchange(outpost_.addressees, {});
  if (outpost_.post.options.executors == 0) return;
  std::ranges::sort(addressees);
  addressees.erase(std::unique(addressees.begin(), addressees.end()), addressees.end());
  for (const NodeId node : addressees) outpost_.send(node, message::Room{room(node)});
  outpost_.addressees.clear();
}

Time Site::next_timer() const {
  return std::min({rest_at_, outpost_.catalog.next_sweep(), tenant_ ? tenant_->next_timer() : never,
                   director_ ? director_->next_timer() : never,
                   outlet_ ? outlet_->next_timer() : never});
}

void Site::add_to(ClusterCounts& counts) const {
  counts.kept_objects += outpost_.catalog.kept_count() + (tenant_ ? tenant_->pinned_count() : 0);
  if (guests_) counts.guest_invocations += guests_->size();
  if (tenant_ && outpost_.ledger != nullptr) {
    counts.guest_requests += outpost_.ledger->request_count();
  }
}

}  // namespace sakia::impl
