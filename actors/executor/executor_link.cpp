#include "actors/executor/executor_link.hpp"

#include "actors/repeatable.hpp"
#include "buckets/store/mapped_input.hpp"
#include "core/clock.hpp"
#include "core/limits.hpp"
#include "core/units.hpp"
#include "executor/packet.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>

namespace sakia::impl {
namespace {

/// Past this, a buffer gives its memory back once it is empty.
constexpr std::size_t kept_capacity = limits::mib;

void put_object(std::string& out, const StoredObject& object) {
  const ObjectRef& ref = object.ref();
  wire::ObjectView view{.head = {.size = ref.size}, .key = ref.key, .group = ref.group};
  if (ref.event_time) view.head.event_time = ref.event_time->time_since_epoch().count();
  if (object.payload().block()) {
    const Locator locator = object.payload().locator();
    view.head.place = wire::Place::segment;
    view.head.owner = static_cast<std::uint32_t>(locator.segment);
    view.head.offset = locator.offset;
  } else {
    view.bytes = object.payload().bytes();
  }
  wire::put_object(out, view);
}

void put_invoke(std::string& out, const Assignment& assignment) {
  const Invocation& invocation = *assignment.invocation;
  wire::put(out, wire::Invoke{assignment.ticket, invocation.request->id, invocation.serial,
                              invocation.hop, invocation.function, assignment.attempt,
                              invocation.hop_budget});
  std::string params;
  for (const auto& [name, value] : invocation.request->params) {
    wire::put_text(params, name);
    wire::put_text(params, value);
  }
  wire::put_text(out, params);
  if (const Views* views = assignment.views.get()) {
    const Arena& arena = views->tables.front().arena();
    wire::put(out, wire::Views{views->eventual_time, views->strong_time, arena.segment->id(),
                               views->notes_reads ? 1U : 0U});
    for (const RowTable& table : views->tables) wire::put(out, table.root());
  }
  const std::size_t start = out.size();
  for (const ObjectPtr& input : invocation.inputs) {
    // The executor refuses the message already, and more could overflow its `FrameSize`.
    if (out.size() - start > limits::record_size) break;
    put_object(out, *input);
  }
}

const Segment* find_segment(std::span<const ObjectPtr> objects, SegmentId id) {
  for (const ObjectPtr& object : objects) {
    const auto& block = object->payload().block();
    if (block && block->segment()->id() == id) return block->segment().get();
  }
  return nullptr;
}

/// Names a user's file that the attempt may have read, if that has changed meanwhile.
std::optional<std::string> changed_input(const CommitReader::Scope& scope) {
  try {
    for (const ObjectPtr& object : scope.inputs) check_unchanged(object->payload());
    for (const ObjectPtr& object : scope.looked_up) check_unchanged(object->payload());
    return std::nullopt;
  } catch (const FileChanged& change) {
    return change.what();
  }
}

/// Throws `Error` if `newest` is among the last descriptors that the process may have. Those are
/// kept for the work that is running.
void leave_spare_descriptors(const Fd& newest) {
  constexpr rlim_t most_spare = 64;
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  const rlim_t spare = std::min(files.rlim_cur / 8, most_spare);
  if (static_cast<rlim_t>(newest.get()) + spare < files.rlim_cur) return;
  throw Error{"too many open files (raise `ulimit -n`)"};
}

}  // namespace

template <class Fill>
void ExecutorLink::Outgoing::add(Fill fill) {
  const std::size_t start = bytes.size();
  bytes.append(sizeof(wire::FrameSize), '\0');
  fill(bytes);
  const auto size = static_cast<wire::FrameSize>(bytes.size() - start - sizeof(wire::FrameSize));
  std::memcpy(&bytes[start], &size, sizeof size);
}

bool ExecutorLink::Outgoing::flush() {
  if (bytes.empty()) return false;
  const std::size_t written = ring.write(std::string_view{bytes}.substr(sent));
  sent += written;
  if (sent == bytes.size()) {
    sent = 0;
    bytes.clear();
    if (bytes.capacity() > kept_capacity) bytes.shrink_to_fit();
  }
  return written > 0;
}

ExecutorLink::ExecutorLink(AppStore& store, const Setup& setup, Observer observer,
                           Listener listener)
    : memory_file_{make_shared_memory("sakia-channel", sizeof(Channel))},
      memory_{memory_file_.get(), sizeof(Channel), Mapping::Access::write},
      channel_{*reinterpret_cast<Channel*>(memory_.data())},
      doorbell_{checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot make an eventfd")},
      sockets_{make_socket_pair()},
      setup_{setup},
      commits_{store, setup},
      observer_{std::move(observer)},
      listener_{std::move(listener)} {
  if (!setup.logs_output) return;
  output_ = std::make_unique<OutputReader>(setup_.secrets,
                                           [this](Ticket ticket) { return log_context(ticket); });
  if (!send_packet(sockets_.first.get(), {Packet::Kind::output},
                   {output_->fd(), output_->take_write_end().get()})) {
    throw_errno("cannot hand the log to an executor");
  }
}

ChannelFds ExecutorLink::take_executor_fds() {
  Fd doorbell =
      checked_fd(::fcntl(doorbell_.get(), F_DUPFD_CLOEXEC, 0), "cannot copy a descriptor");
  leave_spare_descriptors(doorbell);
  return {std::move(memory_file_), std::move(doorbell), std::move(sockets_.second)};
}

void ExecutorLink::assign(std::vector<Assignment> assignments) {
  for (Assignment& assignment : assignments) {
    work_.add([&](std::string& out) { put_invoke(out, assignment); });
    last_ticket_ = assignment.ticket;
    running_.push_back(std::move(assignment));
  }
  if (observer_) last_ended_ = uptime();
  write_work();
}

void ExecutorLink::write_work() {
  try {
    owes_wake_ |= work_.flush();
  } catch (const ProtocolError&) {
    owes_wake_ = true;  // `poll` meets it again.
  }
}

void ExecutorLink::recall() {
  report_hops();
  const Ticket last_begun = channel_.claimed.exchange(last_ticket_);
  std::size_t count = 0;
  for (; !running_.empty() && running_.back().ticket > last_begun; ++count) running_.pop_back();
  if (count > 0) reports.emplace_back(report::Recalled{count});
}

void ExecutorLink::cancel(Ticket ticket) {
  const bool is_suspended = suspended_.contains(ticket);
  if (!is_suspended) {
    recall();
    if (std::ranges::count(running_, ticket, &Assignment::ticket) == 0) return;
  }
  if (!cancelled_.insert(ticket).second) return;
  channel_.cancelled[ticket % channel_.cancelled.size()] = ticket;
  if (is_suspended) ask_to_stop(ticket);
}

void ExecutorLink::time_out(Ticket ticket, std::string cause) {
  const auto found = suspended_.find(ticket);
  if (found == suspended_.end() && ticket != asking_) return;
  (found != suspended_.end() ? found->second.progress : first_progress_).timeout = std::move(cause);
  cancel(ticket);
}

void ExecutorLink::ask_to_stop(Ticket suspended) {
  work_.add([&](std::string& out) {
    wire::put(out, wire::Invoke{.ticket = suspended, .request = {}, .function = wire::none});
  });
  write_work();
}

void ExecutorLink::drain() {
  reports.emplace_back(report::Draining{});
  recall();
}

void ExecutorLink::stop() {
  reports.emplace_back(report::Stopping{});
  recall();
}

bool ExecutorLink::has_news() {
  if (owes_wake_ || records_.has_data()) return true;
  try {
    return (!work_.bytes.empty() && work_.ring.has_room()) ||
           (!answers_.bytes.empty() && answers_.ring.has_room());
  } catch (const ProtocolError&) {
    return true;  // `poll` meets it again.
  }
}

template <class Step>
void ExecutorLink::poll_with(Step step) {
  if (fault_) return;
  const bool owed_wake = std::exchange(owes_wake_, false);
  try {
    step();
    const bool wrote_work = work_.flush() || owed_wake;
    if (answers_.flush() || wrote_work) wake_from(channel_, ExecutorState::waits_to_read);
    if (wrote_work && must_wake_loop(channel_)) {
      send_packet(sockets_.first.get(), {Packet::Kind::wake});
    }
  } catch (const ProtocolError& error) {
    fault_ = std::string{"it damaged its executor's memory: "} + error.what();
  } catch (const FileChanged& change) {
    fault_ = change.what();
  }
  report_hops();
}

void ExecutorLink::poll() {
  poll_with([this] { read_records(); });
}

void ExecutorLink::read_records() {
  const std::size_t known = unread_.size();
  unread_.resize(known + records_.available());
  if (records_.read(std::span{unread_}.subspan(known)) == 0) return;
  wake_from(channel_, ExecutorState::waits_to_write);

  wire::Reader frames{unread_};
  while (frames.left() >= sizeof(wire::FrameSize)) {
    wire::Reader ahead = frames;
    const auto size = ahead.get<wire::FrameSize>();
    if (size > limits::record_size) throw ProtocolError{"a record is too large"};
    if (size > ahead.left()) break;
    on_record(wire::Reader{ahead.bytes(size)});
    frames = ahead;
  }
  unread_.erase(0, unread_.size() - frames.left());
  if (unread_.empty() && unread_.capacity() > kept_capacity) unread_.shrink_to_fit();
}

void ExecutorLink::on_record(wire::Reader record) {
  const auto kind = record.get<wire::Record>();
  if (kind == wire::Record::ready && !is_ready_) return on_ready(record);
  const bool is_in_turn = asking_ == 0 && !awaits_logging_;
  if (is_in_turn && on_notice(kind, record)) return;
  if (!is_in_turn || (selected_ == nullptr && running_.empty())) {
    throw ProtocolError{"a record came out of turn"};
  }
  switch (kind) {
    case wire::Record::suspended:
      return on_suspended(record.get<Duration>());
    case wire::Record::commit:
      return on_commit(record);
    case wire::Record::failure:
      return on_failure(record);
    case wire::Record::release:
      return commits_.release(gathered().leases, record.get<wire::Release>());
    case wire::Record::lease:
      return on_lease(record.get<wire::LeaseRequest>());
    case wire::Record::segment:
      return on_segment(record.get<SegmentId>());
    case wire::Record::printed:
      return on_printed();
    case wire::Record::publish:
      return on_publish(record.text());
    case wire::Record::get:
      question = Get{current().request->id, record.get<BucketIndex>(), std::string{record.text()}};
      break;
    case wire::Record::load:
      question = Load{std::string{record.text()}, std::string{record.text()}};
      break;
    default:
      throw ProtocolError{"a record is of no known kind"};
  }
  asking_ = assignment().ticket;
}

void ExecutorLink::on_ready(wire::Reader record) {
  report::Ready ready;
  while (record.left() > 0) {
    if (ready.async_functions.emplace_back(record.get<FunctionIndex>()) >=
        setup_.functions.size()) {
      throw ProtocolError{"a record names no function"};
    }
  }
  is_ready_ = true;
  reports.emplace_back(std::move(ready));
}

bool ExecutorLink::on_notice(wire::Record kind, wire::Reader& record) {
  if (kind == wire::Record::select) {
    const auto ticket = record.get<Ticket>();
    const auto found = suspended_.find(ticket);
    selected_ = found == suspended_.end() ? nullptr : &found->second;
    if (ticket != 0 && selected_ == nullptr) throw ProtocolError{"a record names no attempt"};
  } else if (kind == wire::Record::noticed) {
    reports.emplace_back(report::CancelSeen{record.get<Ticket>()});
  } else if (kind == wire::Record::skipped || kind == wire::Record::declined) {
    if (kind == wire::Record::declined) recall();
    reports.emplace_back(report::Responsive{});
  } else {
    return false;
  }
  return true;
}

void ExecutorLink::on_suspended(Duration took) {
  if (selected_ != nullptr) throw ProtocolError{"an attempt was suspended twice"};
  report_hops();
  took = std::clamp<Duration>(took, {}, std::chrono::hours{1});
  const Ticket ticket = running_.front().ticket;
  reports.emplace_back(report::Suspended{current().function, first_progress_.took + took});
  last_ended_ = uptime();
  suspended_[ticket] = {std::move(running_.front()), std::exchange(first_progress_, {}),
                        last_ended_ - took};
  running_.pop_front();
  if (cancelled_.contains(ticket)) ask_to_stop(ticket);
}

const Invocation& ExecutorLink::current() const {
  if (selected_ != nullptr) return *selected_->assignment.invocation;
  return hopped_ ? *hopped_ : *running_.front().invocation;
}

CommitReader::Scope ExecutorLink::scope() {
  return {current().function, current().inputs, gathered().looked_up, gathered().leases};
}

void ExecutorLink::on_commit(wire::Reader record) {
  const auto ending = record.get<wire::Ending>();
  if (ending.continued_with != wire::none) return on_hop(ending, record);
  report_hops();
  Commit commit;
  try {
    commit = commits_.read(scope(), ending, record);
    if (const auto change = changed_input(scope())) throw FileChanged{*change};
  } catch (const ProtocolError&) {
    throw;
  } catch (const Error& error) {
    return fail(ending, error.what(), true);
  }
  // It may have returned early, with part of its work, because it was asked to stop.
  if (gathered().timeout) return fail(ending, {}, false);
  end_attempt(ending, {});
  end_assignment(
      ending, report::Returned{std::move(commit), gathered().took, selected_ticket(),
                               std::clamp<Duration>(ending.cpu_time, {}, std::chrono::hours{1})});
}

void ExecutorLink::on_hop(const wire::Ending& ending, wire::Reader rest) {
  if (selected_ != nullptr) throw ProtocolError{"it continued where it may not"};
  // The executor has gone on with what it read, so it is stopped.
  if (const auto change = changed_input(scope())) throw FileChanged{*change};
  ObjectPtr input = commits_.read_hop(scope(), ending, rest);
  end_attempt(ending, {});
  if (!hopped_) {
    const Invocation& first = current();
    hopped_ = Invocation{first.request, first.serial, first.hop, 0, first.hop_budget, {nullptr}};
  }
  ++hopped_->hop;
  hopped_->function = ending.continued_with;
  hopped_->inputs.front() = std::move(input);
  running_.front().attempt = 1;
  has_hopped_lately_ = true;
}

void ExecutorLink::on_failure(wire::Reader record) {
  const auto ending = record.get<wire::Ending>();
  report_hops();
  const auto change = changed_input(scope());
  const std::string cause =
      change ? *change : redact(setup_.secrets, record.text().substr(0, limits::cause_size));
  fail(ending, cause, change || ending.fatal != 0);
}

void ExecutorLink::fail(const wire::Ending& ending, std::string_view cause, bool is_fatal) {
  report::Failed failed{std::string{cause}, is_fatal, selected_ticket()};
  if (const auto& timeout = gathered().timeout) failed = {*timeout, false, failed.ticket};
  end_attempt(ending, failed.cause.empty() ? "failed" : std::string_view{failed.cause});
  end_assignment(ending, std::move(failed));
}

void ExecutorLink::end_attempt(const wire::Ending& ending, std::string_view error) {
  if (ending.started < Duration{} || ending.ended < ending.started ||
      ending.ended > Duration::max() / 4) {
    throw ProtocolError{"a record's times are out of range"};
  }
  Progress& progress = gathered();
  commits_.end_leases(progress.leases, ending);
  if (ending.retires != 0) retired_.push_back({assignment(), {progress.looked_up, {}}});
  progress.looked_up.clear();
  progress.took =
      std::min<Duration>(progress.took + (ending.ended - ending.started), std::chrono::hours{1});
  if (selected_ == nullptr) last_ended_ = ending.ended;
  ++ended_attempts_;
  if (observer_) observer_(current(), assignment().attempt, ending.started, ending.ended, error);
}

void ExecutorLink::end_assignment(const wire::Ending& ending, Report report) {
  if (ending.retires != 0) {
    const bool is_alone = selected_ == nullptr && suspended_.empty();
    reports.push_back(is_alone ? Report{report::Stopping{}} : Report{report::Draining{}});
  }
  reports.push_back(std::move(report));
  const Ticket ticket = assignment().ticket;
  cancelled_.erase(ticket);
  if (std::exchange(selected_, nullptr) != nullptr) {
    suspended_.erase(ticket);
  } else {
    running_.pop_front();
    first_progress_.took = {};
    first_progress_.timeout.reset();
  }
  if (ending.retires != 0) recall();
}

void ExecutorLink::report_hops() {
  if (!hopped_) return;
  InvocationPtr& invocation = running_.front().invocation;
  const std::uint64_t hops = hopped_->hop - invocation->hop;
  invocation = std::make_shared<const Invocation>(*std::exchange(hopped_, std::nullopt));
  reports.emplace_back(report::Continued{invocation, hops});
}

void ExecutorLink::on_lease(wire::LeaseRequest wanted) {
  try {
    const wire::Granted granted = commits_.grant(gathered().leases, wanted);
    answers_.add([&](std::string& out) {
      wire::put(out, wire::Answer::given);
      wire::put(out, granted);
    });
  } catch (const Error& error) {
    refuse(error.what());
  }
}

void ExecutorLink::on_segment(SegmentId id) {
  const Segment* segment = commits_.leased_segment(gathered().leases, id);
  if (segment == nullptr) segment = find_segment(gathered().looked_up, id);
  if (segment == nullptr) segment = find_segment(current().inputs, id);
  if (const auto& views = assignment().views; views && segment == nullptr) {
    const Segment& tables = *views->tables.front().arena().segment;
    if (tables.id() == id) segment = &tables;
  }
  if (segment == nullptr) throw ProtocolError{"it asked for a segment that it has no use for"};
  if (!send_packet(sockets_.first.get(), {Packet::Kind::segment}, {segment->fd()})) {
    return refuse("cannot hand the store to its executor");
  }
  answers_.add([&](std::string& out) {
    wire::put(out, wire::Answer::given);
    wire::put(out, wire::SegmentInfo{segment->mapping().size(), segment->kind()});
  });
}

void ExecutorLink::on_printed() {
  if (!output_) throw ProtocolError{"a record came out of turn"};
  awaits_logging_ = true;
  output_->mark();
  log_output();
}

void ExecutorLink::on_publish(std::string_view bytes) {
  if (bytes.size() > wire::most_published_size) throw ProtocolError{"it published too much"};
  if (!listener_ || cancelled_.contains(assignment().ticket)) return;
  listener_(current(), assignment().attempt, bytes);
}

void ExecutorLink::relay_output() {
  output_->read();
  poll();
  log_output();
  poll_with([] {});
}

void ExecutorLink::log_output() {
  output_->log_lines(log_context());
  if (!awaits_logging_ || !output_->log_to_mark(log_context())) return;
  awaits_logging_ = false;
  answers_.add([](std::string&) {});
}

LogContext ExecutorLink::log_context() const {
  if (begun_count() != 1) return {.app = setup_.app};
  return log_context(running_.empty() ? suspended_.begin()->first : running_.front().ticket);
}

LogContext ExecutorLink::log_context(Ticket ticket) const {
  const Invocation* invocation = nullptr;
  if (const auto found = suspended_.find(ticket); found != suspended_.end()) {
    invocation = found->second.assignment.invocation.get();
  } else if (!running_.empty() && running_.front().ticket == ticket) {
    invocation = hopped_ ? &*hopped_ : running_.front().invocation.get();
  }
  if (invocation == nullptr) return {.app = setup_.app};
  return {setup_.app, invocation->request->id, setup_.functions[invocation->function].name};
}

void ExecutorLink::refuse(std::string_view reason) {
  answers_.add([&](std::string& out) {
    wire::put(out, wire::Answer::refused);
    wire::put_text(out, reason);
  });
}

void ExecutorLink::answer(ObjectPtr found, std::string_view error) {
  asking_ = 0;
  poll_with([&] {
    if (!error.empty()) return refuse(error);
    answers_.add([&](std::string& out) {
      wire::put(out, found ? wire::Answer::given : wire::Answer::absent);
      if (found) put_object(out, *found);
    });
    if (found) gathered().looked_up.push_back(std::move(found));
  });
}

bool ExecutorLink::before_sleep(bool lacks_core) {
  channel_.node_lacks_core.store(lacks_core ? 1 : 0, std::memory_order_relaxed);
  const bool naps = std::exchange(has_hopped_lately_, false) || running_.size() > 1;
  channel_.node_state.store(naps ? NodeState::napping : NodeState::asleep);
  return naps;
}

std::string ExecutorLink::finish(const std::string& cause) {
  poll();
  recall();
  if (output_) output_->log_rest(log_context());
  // Reading a file that has become shorter ends in SIGBUS.
  selected_ = nullptr;
  auto change = running_.empty() ? std::nullopt : changed_input(scope());
  for (auto& [ticket, attempt] : suspended_) {
    selected_ = &attempt;
    if (!change) change = changed_input(scope());
  }
  selected_ = nullptr;
  return fault_.value_or(change.value_or(cause));
}

void ExecutorLink::observe_unfinished(const ExecutorExit& exit, const Plan& plan) {
  if (!observer_) return;
  const auto observe = [&](const Assignment& begun, Duration started) {
    const bool counts = exit.role_of(begun.ticket) == ExecutorExit::Role::culprit ||
                        !is_repeatable(*begun.invocation, plan);
    observer_(*begun.invocation, begun.attempt, started, uptime(),
              counts ? std::string_view{exit.cause_of(begun.ticket)}
                     : "was stopped with its executor, and does not count");
  };
  for (const auto& [ticket, attempt] : suspended_) observe(attempt.assignment, attempt.started);
  if (!running_.empty()) observe(running_.front(), last_ended_);
}

}  // namespace sakia::impl
