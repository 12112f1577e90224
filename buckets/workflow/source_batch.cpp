#include "buckets/workflow/source_batch.hpp"

#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {

SourceBatch::SourceBatch(RequestScope& scope, RequestInvocations& invocations,
                         const SourceRead& read)
    : scope_{scope},
      invocations_{invocations},
      read_{read},
      needs_checkpoint_{!read.stall.empty()} {}

SourceBatch::Lane& SourceBatch::lane_of(FunctionIndex function) {
  if (const auto found = lanes_.find(function); found != lanes_.end()) return found->second;
  const RecordSplitter::Terms terms{read_.is_bounded,
                                    scope_.plan->functions[function].on_failure.has_value()};
  return lanes_.emplace(function, Lane{{*scope_.store, scope_.health[function], terms}})
      .first->second;
}

RecordSplitter::Form SourceBatch::form_of(FunctionIndex function) const {
  using enum RecordSplitter::Form;
  const auto& sources = scope_.plan->sources;
  const auto source = std::ranges::find(sources, read_.source, &SourcePlan::name);
  if (source == sources.end() || source->run != function) return whole;
  return read_.has_lines ? lines : inputs;
}

bool SourceBatch::is_dispensable(const FunctionPlan& function) const {
  const FunctionSpec& spec = function.spec;
  return !function.on_failure && !(spec.side_effects && spec.attempts == 1) &&
         std::ranges::none_of(scope_.plan->triggers, [&](const TriggerPlan& trigger) {
           return trigger.type.scope == TriggerType::Scope::request && trigger.kind != "rerun" &&
                  function.reaches[trigger.bucket];
         });
}

bool SourceBatch::restore(FunctionIndex function, const Checkpoint::Call& call,
                          bool is_first_checkpoint) {
  const FunctionSpec& spec = scope_.plan->functions[function].spec;
  const bool is_waiting = call.serial == 0 && !is_first_checkpoint;
  // What is to run at most once must not run again in pieces.
  const bool runs_once = spec.side_effects && spec.attempts == 1;
  if (!is_waiting && (!call.trigger.empty() || call.hop > 0 || runs_once)) return false;
  Lane& lane = lane_of(function);
  const auto form = call.inputs.empty() ? RecordSplitter::Form::whole : form_of(function);
  if (is_waiting) {
    lane.splitter.add_waiting(call.inputs, form);
    has_failed_ = true;
  } else if (lane.serial == 0) {
    lane.splitter.add_running(call.inputs, form);
    lane.serial = std::max<std::uint64_t>(call.serial, 1);
  }
  return is_waiting;
}

void SourceBatch::on_success(FunctionIndex function, std::uint64_t serial) {
  FunctionHealth& health = scope_.health[function];
  health = {.successes = health.successes + 1};
  const auto lane = lanes_.find(function);
  if (lane == lanes_.end() || lane->second.serial != serial) return;
  lane->second.serial = 0;
  lane->second.splitter.on_success();
}

bool SourceBatch::on_failure(const event::GaveUp& gave_up) {
  const Invocation& invocation = *gave_up.invocation;
  Lane& lane = lane_of(invocation.function);
  has_failed_ = true;
  if (lane.serial == invocation.serial) {
    const bool is_taken = lane.splitter.on_failure(gave_up.error);
    lane.serial = 0;
    needs_checkpoint_ = needs_checkpoint_ || !stall().empty();
    return is_taken;
  }
  if (!is_dispensable(scope_.plan->functions[invocation.function])) return false;
  lane.splitter.add_failed(invocation.inputs, gave_up.error);
  return true;
}

bool SourceBatch::go_on() {
  if (!has_failed_) return false;
  bool has_set_aside = false;
  for (auto& [function, lane] : lanes_) {
    if (auto next = lane.splitter.next()) {
      const Time not_before = next->pause > Duration{} ? later(scope_.now, next->pause) : Time{};
      lane.serial = invocations_.start_piece(function, std::move(next->inputs),
                                             next->has_all_attempts, not_before);
    }
    for (RecordSplitter::Failed& failed : std::exchange(lane.splitter.set_aside, {})) {
      std::string error = describe(failed);
      scope_.set_aside.push_back(
          {read_.source, function, std::move(failed.inputs), std::move(error)});
      has_set_aside = true;
    }
  }
  const std::string error = read_.is_bounded ? "" : stall();
  if (std::exchange(is_stalled_, !error.empty()) == is_stalled_) return has_set_aside;
  needs_checkpoint_ = true;
  if (is_stalled_) {
    scope_.out.warnings.push_back(
        {"the source " + quote(read_.source) + " waits, since every record fails: " + error,
         invocations_.info().id});
  }
  return has_set_aside;
}

std::string SourceBatch::describe(const RecordSplitter::Failed& failed) const {
  using enum RecordSplitter::Form;
  std::string what = "a part of a batch";
  if (failed.form != whole) {
    constexpr std::size_t shown_size = 60;
    const StoredObject& record = *failed.inputs.front();
    std::string_view text = record.payload().bytes();
    if (text.ends_with('\n')) text.remove_suffix(1);
    const std::string shown =
        quote(head(text, shown_size)) + (text.size() > shown_size ? "..." : "");
    const std::string offset = std::to_string(static_cast<std::uint64_t>(record.ref().id));
    what = failed.form == lines ? "the line " + shown + ", at or just after byte " + offset +
                                      " of " + quote(record.ref().key)
                                : "the record " + shown + ", at offset " + offset +
                                      " of the partition " + quote(read_.partition);
  }
  return "the source " + quote(read_.source) + " set aside " + what + ": " + failed.error;
}

std::string SourceBatch::stall() const {
  for (const auto& [function, lane] : lanes_) {
    if (std::string error = lane.splitter.stall(); !error.empty()) return error;
  }
  return {};
}

void SourceBatch::save(Checkpoint& checkpoint) {
  needs_checkpoint_ = false;
  if (checkpoint.delta) return;
  auto read = std::make_shared<SourceRead>(read_);
  read->holding = read->released = {};
  read->known.reset();
  read->stall = stall();
  checkpoint.source = std::move(read);
  for (const auto& [function, lane] : lanes_) {
    for (std::vector<ObjectPtr>& inputs : lane.splitter.waiting()) {
      checkpoint.calls.push_back({scope_.plan->functions[function].spec.name, std::move(inputs)});
    }
  }
}

}  // namespace sakia::impl
