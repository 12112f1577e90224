#include "buckets/collections/transaction_validator.hpp"

#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// After so many conflicts a writer runs alone.
constexpr std::uint32_t conflicts_until_alone = 2;
/// After so many it also waits for the draft to be stored, since another node sees only that.
constexpr std::uint32_t conflicts_until_stored = 3;
/// So many commits in a row widen the window by one. A conflict halves it.
constexpr std::size_t streak_per_step = 16;
/// Of one batch's keys. A larger batch waits for its followers in full.
constexpr std::size_t most_announced = 1000;
/// No sweep follows a failed write for so long.
constexpr Duration rest_after_failure = std::chrono::seconds{1};

const Invocation& invocation_of(const order::Run& run) { return *run.invocation; }
const Invocation& invocation_of(const auto& writer) { return *writer.run.invocation; }

/// Calls `visit` with those of a map by `InvocationKey` that `cancel` names. It may erase them.
template <class Map, class Visit>
void for_those_of(Map& map, const order::Cancel& cancel, Visit visit) {
  for (auto next = map.lower_bound({cancel.request});
       next != map.end() && next->first.request == cancel.request;) {
    const Invocation& invocation = invocation_of((next++)->second);
    if (cancel.function.value_or(invocation.function) == invocation.function) {
      visit(invocation.key(), invocation.function);
    }
  }
}

}  // namespace

void TransactionValidator::on(event::ReplicasAttached attached) {
  arena_ = std::move(attached.arena);
  stamps_.origin = attached.origin;
  runs_here_ = attached.runs_here;
  has_tree_ = attached.has_tree;
}

void TransactionValidator::on(event::ReplicaChanged changed) {
  Lane& lane = lanes_[changed.collection];
  lane.replica = changed.snapshot;
  note_tombstones(lane);
  out_.orders.emplace_back(std::move(changed));
}

void TransactionValidator::on(const event::Lead& lead) {
  Lane& lane = lanes_[lead.collection];
  lane.lead = Lead{lead.term, *lead.table, *lead.table};
}

void TransactionValidator::on(const event::Recall& recall) {
  if (auto& lead = lanes_[recall.collection].lead) lead->is_recalled = true;
}

const RowTable* TransactionValidator::stored_table(CollectionIndex index) {
  const auto& replica = lanes_[index].replica;
  return replica ? &replica->stable : nullptr;
}

void TransactionValidator::run(order::Run run) {
  const InvocationKey key = run.invocation->key();
  const FunctionPlan& function = plan_.functions[run.invocation->function];
  if (is_tied(key.request)) return void(held_.emplace(key, std::move(run)));
  if (!function.strong || !function.writes_strong)
    return void(out_.orders.emplace_back(std::move(run)));
  const bool must_not_repeat =
      function.spec.side_effects || run.invocation->repeats() == Repeats::not_at_all;
  const bool needs_stored = function.spec.side_effects || (must_not_repeat && !runs_here_);
  Writer writer{std::move(run), needs_stored ? conflicts_until_stored : 0, must_not_repeat};
  if (waiting_.insert_or_assign(key, std::move(writer)).second) {
    lanes_[*function.strong].waiting.push_back(key);
  }
}

bool TransactionValidator::lacks_room(CollectionIndex index, const Row& row) {
  if (arena_->has_room()) return false;
  if (row.value) return true;
  const RowTable* known = stored_table(index);
  return known != nullptr && !plan_.spec.collections[index].is_strong &&
         known->stamp_of(row.key) == Stamp{};
}

bool TransactionValidator::is_too_large(const event::Import& rows) {
  // As one invocation may, an import passes the limit by a little.
  constexpr std::uint64_t excess = 4 * limits::mib;
  const RowTable* known = stored_table(rows.collection);
  std::uint64_t added = 0;
  std::uint64_t freed = excess;
  for (const Row& row : *rows.rows) {
    const auto old = known == nullptr ? std::nullopt : known->find(row.key);
    if (old) freed += block_alignment + row.key.size() + old->size();
    if (row.value) added += block_alignment + row.size();
  }
  return added > freed && !arena_->has_room(added - freed);
}

void TransactionValidator::on(event::Import rows) {
  if (is_too_large(rows) || std::ranges::any_of(*rows.rows, [&](auto& row) {
        return lacks_room(rows.collection, row);
      })) {
    *rows.answer = PutResult::full;
  } else if (plan_.spec.collections[rows.collection].is_strong) {
    lanes_[rows.collection].imports.push_back(std::move(rows));
  } else {
    apply_import(rows);
  }
}

void TransactionValidator::apply_import(event::Import& rows) {
  const auto& lead = lanes_[rows.collection].lead;
  const RowTable* known = lead ? &lead->draft : stored_table(rows.collection);
  const Stamp seen = known == nullptr ? Stamp{} : known->newest();
  for (Row row : *rows.rows) {
    if (row.value && row.expires == never) row.expires = expiry_of_put(rows.collection, {});
    write(rows.collection, std::move(row), seen);
  }
  imported_.push_back(std::move(rows.answer));
}

bool TransactionValidator::wants_lead(const Lane& lane) const {
  return !lane.imports.empty() || (!is_paused_ && !lane.waiting.empty());
}

void TransactionValidator::step() {
  next_sweep_ = never;
  for (auto& [index, lane] : lanes_) {
    if (lane.lead) work_as_leader(index, lane, *lane.lead);
    const bool must_sweep = !lane.lead && is_sweep_due(index, lane);
    if (!plan_.spec.collections[index].is_strong) {
      if (must_sweep) sweep_eventual(lane);
    } else if (!lane.lead && (must_sweep || wants_lead(lane)) &&
               !std::exchange(lane.has_claimed, true)) {
      out_.replica_calls.emplace_back(replica_call::Claim{index});
    }
    next_sweep_ = std::min(next_sweep_, sweep_time(index, lane));
  }
}

void TransactionValidator::work_as_leader(CollectionIndex index, Lane& lane, Lead& lead) {
  // It works a little even if it is recalled at once, or two engines could pass the lead for ever.
  const bool may_start = !lead.has_begun || !lead.is_recalled;
  for (; may_start && !lane.runs_one_alone && !lane.imports.empty(); lane.imports.pop_front()) {
    apply_import(lane.imports.front());
  }
  lead.awaits_stored = false;
  if (may_start && !is_paused_) start_writers(index, lane, lead);
  // A term that is recalled at once may have no step between two batches.
  const bool is_first_chance = !lead.has_begun && !lane.runs_one_alone && !lead.awaits_stored;
  if (is_first_chance || is_sweep_due(index, lane)) sweep_draft(index, lane, now_);
  lead.has_begun = true;
  send_draft(index, lead);
  // While these wait for the last batch, far followers can hear of them already.
  if (auto keys = std::exchange(lane.unannounced, {}); is_storing_ && !keys.empty()) {
    out_.replica_calls.emplace_back(replica_call::WillWrite{index, std::move(keys)});
  }
  if (!lead.is_recalled || lane.running > 0 || lane.is_touched || lane.is_storing) return;
  lane.lead.reset();
  lane.has_claimed = false;
  out_.orders.emplace_back(order::Draft{index, nullptr});
  out_.replica_calls.emplace_back(replica_call::Yield{index});
}

void TransactionValidator::send_draft(CollectionIndex index, Lead& lead) {
  if (!std::exchange(lead.has_new_draft, false)) return;
  out_.orders.emplace_back(order::Draft{index, std::make_shared<const RowTable>(lead.draft)});
}

void TransactionValidator::start_writers(CollectionIndex index, Lane& lane, Lead& lead) {
  for (; !lane.waiting.empty() && !lane.runs_one_alone; lane.waiting.pop_front()) {
    const InvocationKey key = lane.waiting.front();
    Writer& writer = waiting_.at(key);
    if (lane.running >= (writer.is_alone ? 1 : lane.window)) return;
    if (!writer.turn_at) writer.turn_at = now_;
    if (!sweep_draft(index, lane, *writer.turn_at)) return;
    lead.awaits_stored =
        writer.conflicts >= conflicts_until_stored && (lane.is_touched || lane.is_storing);
    if (lead.awaits_stored) return;
    ++lane.running;
    lane.runs_one_alone = writer.is_alone;
    send_draft(index, lead);
    out_.orders.emplace_back(order_for(writer, lead));
    running_.insert(waiting_.extract(key));
  }
}

order::Run TransactionValidator::order_for(const Writer& writer, const Lead& lead) {
  const bool needs_draft = writer.is_alone || writer.conflicts > 0;
  const bool replicas_have_expired_rows =
      lead.stored.first_expiry() <= *writer.turn_at ||
      (lead.storing && lead.storing->first_expiry() <= *writer.turn_at);
  if (!needs_draft && !replicas_have_expired_rows) return writer.run;
  Invocation marked = *writer.run.invocation;
  marked.needs_draft = needs_draft;
  marked.swept_until = *writer.turn_at;
  return {std::make_shared<const Invocation>(std::move(marked)), writer.run.not_before};
}

void TransactionValidator::forget_running(Lane& lane, InvocationKey key) {
  lane.running -= running_.erase(key);
  if (lane.running == 0) lane.runs_one_alone = false;
}

bool TransactionValidator::validate(Lane& lane, Writer& writer,
                                    const ReadWriteSet& read_write_set) {
  const RowTable& draft = lane.lead->draft;
  const auto is_strong = [&](const ReadWriteSet::Write& one) {
    return plan_.spec.collections[one.collection].is_strong;
  };
  // One that only read takes its place in the order where its copy was made.
  if (!writer.has_lost_draft && (std::ranges::none_of(read_write_set.writes, is_strong) ||
                                 draft.agrees_with(read_write_set))) {
    if (++lane.streak % streak_per_step == 0) ++lane.window;
    return true;
  }
  lane.window = std::max<std::size_t>(1, std::min(lane.window, lane.running) / 2);
  lane.streak = 0;
  writer.has_lost_draft = false;
  writer.turn_at.reset();
  writer.is_alone = ++writer.conflicts >= conflicts_until_alone || writer.is_alone;
  const InvocationKey key = writer.run.invocation->key();
  waiting_[key] = writer;
  lane.waiting.push_front(key);
  return false;
}

TransactionValidator::Verdict TransactionValidator::commit(const event::Committed& committed) {
  static const ReadWriteSet nothing;
  const ReadWriteSet& read_write_set =
      committed.commit.read_write_set ? *committed.commit.read_write_set : nothing;
  const FunctionPlan& function = plan_.functions[committed.function];
  if (function.strong && function.writes_strong) {
    Lane& lane = lanes_.at(*function.strong);
    const bool is_valid = validate(lane, running_.at(committed.key), read_write_set);
    forget_running(lane, committed.key);
    if (!is_valid) return Verdict::conflict;
  } else if (read_write_set.writes.empty()) {
    return Verdict::untouched;
  }
  const auto is_too_much = [this](const auto& one) { return lacks_room(one.collection, one.row); };
  if (std::ranges::any_of(read_write_set.writes, is_too_much)) return Verdict::full;
  if (function.strong && function.writes_strong) lanes_.at(*function.strong).is_touched = true;
  for (auto [index, row, ttl] : read_write_set.writes) {
    if (row.value) row.expires = expiry_of_put(index, ttl);
    write(index, std::move(row), read_write_set.seen);
  }
  tie(committed.key.request);
  return Verdict::taken;
}

std::string TransactionValidator::describe_full() const {
  return "cannot write: collections take all the " + format_size(arena_->allowance()) +
         " that they may on this node (erase keys, or raise --store-size)";
}

void TransactionValidator::describe(RequestId request, RequestActivity& activity) const {
  using State = RequestActivity::Invocation::State;
  for_those_of(waiting_, {request}, [&](InvocationKey key, FunctionIndex function) {
    // Half the list is left to the scheduler.
    if (activity.invocations.size() >= RequestActivity::most_listed / 2) return;
    activity.invocations.push_back({plan_.functions[function].spec.name, key.serial,
                                    is_paused_ ? State::paused : State::queued});
  });
}

void TransactionValidator::describe(AppActivity& activity) const {
  for (const auto& [key, writer] : waiting_)
    ++activity.functions[invocation_of(writer).function].queued;
}

void TransactionValidator::write(CollectionIndex index, Row row, Stamp seen) {
  Lane& lane = lanes_[index];
  row.stamp = stamps_.next(now_, lane.lead ? std::max(seen, lane.lead->draft.newest()) : seen);
  if (lane.lead) {
    if (has_tree_ && lane.unsaved.size() < most_announced && !lane.unsaved.contains(row.key)) {
      lane.unannounced.push_back(row.key);
    }
    lane.lead->draft.apply(row);
    lane.lead->has_new_draft = true;
  }
  lane.is_touched = true;
  Row& latest = lane.unsaved[row.key];
  latest = std::move(row);
}

bool TransactionValidator::give_up(const Invocation& invocation) {
  const auto strong = plan_.functions[invocation.function].strong;
  if (!strong || !running_.contains(invocation.key())) return false;
  Lane& lane = lanes_.at(*strong);
  forget_running(lane, invocation.key());
  lane.is_touched = true;
  tie(invocation.request->id);
  return true;
}

void TransactionValidator::cancel(const order::Cancel& cancel) {
  for_those_of(held_, cancel, [&](InvocationKey key, FunctionIndex) { held_.erase(key); });
  const std::size_t waiting_before = waiting_.size();
  for_those_of(waiting_, cancel, [&](InvocationKey key, FunctionIndex) { waiting_.erase(key); });
  if (waiting_.size() < waiting_before) {
    const auto is_gone = [this](InvocationKey key) { return !waiting_.contains(key); };
    for (auto& [index, lane] : lanes_) lane.waiting.erase_if(cancel.request, is_gone);
  }
  for_those_of(running_, cancel, [&](InvocationKey key, FunctionIndex function) {
    forget_running(lanes_.at(plan_.functions[function].strong.value_or(0)), key);
  });
}

std::vector<Edits> TransactionValidator::take_edits(
    std::vector<std::shared_ptr<PutResult>>& imported) {
  std::ranges::move(std::exchange(imported_, {}), std::back_inserter(imported));
  storing_tied_ = std::exchange(tied_, {});
  is_storing_ = true;
  is_storing_sweep_ = std::exchange(has_swept_, false);
  std::vector<Edits> all;
  for (auto& [index, lane] : lanes_) {
    if (!std::exchange(lane.is_touched, false)) continue;
    lane.is_storing = true;
    Edits& edits = all.emplace_back(Edits{plan_.spec.collections[index].name});
    for (auto& [key, row] : std::exchange(lane.unsaved, {})) edits.rows.push_back(std::move(row));
    if (!lane.lead) continue;
    edits.term = lane.lead->term;
    if (edits.rows.empty()) continue;
    lane.lead->storing = lane.lead->draft;
    out_.replica_calls.emplace_back(replica_call::Prepare{index, lane.lead->draft});
  }
  return all;
}

void TransactionValidator::on_stored() {
  is_storing_ = false;
  if (is_storing_sweep_) rest_until_ = now_ + sweep_pause_;
  for (auto& [index, lane] : lanes_) {
    lane.is_storing = false;
    if (lane.lead && lane.lead->storing) lane.lead->stored = *std::exchange(lane.lead->storing, {});
  }
  // One that is tied again has written in a later commit, which what is held may have to read.
  for (const RequestId request : std::exchange(storing_tied_, {})) {
    if (tied_.contains(request)) continue;
    for_those_of(held_, {request}, [&](InvocationKey key, FunctionIndex) {
      run(std::move(held_.extract(key).mapped()));
    });
  }
}

std::set<RequestId> TransactionValidator::on_store_failed() {
  for (auto& [key, writer] : running_) {
    const Lane& lane =
        lanes_.at(plan_.functions[invocation_of(writer).function].strong.value_or(0));
    writer.has_lost_draft |= lane.is_touched || lane.is_storing;
  }
  for (auto& [index, lane] : lanes_) {
    lane.unsaved.clear();
    lane.is_touched = lane.is_storing = false;
    if (!lane.lead) continue;
    lane.lead->draft = lane.lead->stored;
    lane.lead->storing.reset();
    lane.lead->has_new_draft = true;
  }
  is_storing_ = has_swept_ = false;
  rest_until_ = now_ + rest_after_failure;
  held_.clear();
  storing_tied_.merge(std::exchange(tied_, {}));
  return std::exchange(storing_tied_, {});
}

}  // namespace sakia::impl
