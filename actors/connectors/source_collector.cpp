#include "actors/connectors/source_collector.hpp"

#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {

SourceCollector::SourceCollector(Setup setup) : setup_{std::move(setup)} {
  for (const auto& [partition, position] : setup_.positions) holds_.add_stored(partition);
}

void SourceCollector::check(const std::string& partition, std::string_view position) const {
  if (partition.empty() || partition.size() > partition_name_size) {
    throw Fatal{"a partition's name must have from 1 to " + counted(partition_name_size, "byte")};
  }
  if (position.size() > position_size) {
    throw Fatal{"a position is longer than the limit of " + counted(position_size, "byte")};
  }
  if (setup_.positions.size() >= most_partitions && !setup_.positions.contains(partition)) {
    throw Fatal{"it has more than the limit of " + counted(most_partitions, "partition")};
  }
}

void SourceCollector::report(const std::string& partition, const PartitionStatus& status) {
  check(partition, {});
  const std::lock_guard lock{mutex_};
  holds_.on_report(partition, status.is_at_end, uptime());
  partitions_[partition] = status;
  make_known(partition);
}

void SourceCollector::make_known(const std::string& partition) {
  const auto moved = moved_.find(partition);
  const bool is_known =
      moved == moved_.end() ? setup_.positions.contains(partition) : moved->second.has_value();
  if (!is_known) move(partition, "");
}

void SourceCollector::remove(const std::string& partition) {
  const std::lock_guard lock{mutex_};
  holds_.remove(partition);
  partitions_.erase(partition);
  move(partition, std::nullopt);
}

void SourceCollector::move(const std::string& partition, std::optional<std::string> position) {
  moved_[partition] = std::move(position);
}

void SourceCollector::send(const std::string& partition, std::span<const SourceRecord> records,
                           std::string position) {
  check(partition, position);
  if (records.empty()) return move(partition, std::move(position));
  // One lease for all costs far less than one for each.
  std::string_view::size_type size = 0;
  const auto is_large = [](const SourceRecord& one) { return one.bytes.size() > inline_size; };
  for (const SourceRecord& record : records) size += is_large(record) ? record.bytes.size() : 0;
  Payload all;
  if (size > 0) {
    Lease room = setup_.store->lease(size);
    char* to = room.data();
    for (const SourceRecord& record : records) {
      if (is_large(record)) to = std::ranges::copy(record.bytes, to).out;
    }
    all = AppStore::seal(std::move(room), size);
  }
  SourceStep step{setup_.read};
  step.inputs.reserve(records.size());
  std::uint64_t at = all.offset();
  for (const SourceRecord& record : records) {
    const std::uint64_t length = record.bytes.size();
    add_input(step, record,
              is_large(record) ? Payload{all.block(), std::exchange(at, at + length), length}
                               : Payload{record.bytes});
  }
  send_batch(std::move(step), partition, std::move(position));
}

std::span<char> SourceCollector::reserve(std::size_t size) {
  reserved_.reset();
  reserved_.emplace(setup_.store->lease(std::max<std::size_t>(size, 1)));
  return {reserved_->data(), size};
}

void SourceCollector::send_lines(const std::string& partition, const SourceRecord& lines,
                                 std::string position) {
  check(partition, position);
  if (lines.bytes.empty()) return move(partition, std::move(position));
  SourceStep step{setup_.read};
  step.read.has_lines = true;
  const bool is_in_place = reserved_ && lines.bytes.data() == reserved_->data() &&
                           lines.bytes.size() <= reserved_->extent().size;
  add_input(step, lines,
            is_in_place ? AppStore::seal(std::move(*reserved_), lines.bytes.size())
                        : setup_.store->copy(lines.bytes));
  reserved_.reset();
  send_batch(std::move(step), partition, std::move(position));
}

void SourceCollector::add_input(SourceStep& step, const SourceRecord& record,
                                Payload payload) const {
  step.size += sizeof(StoredObject) + record.key.size() + payload.size();
  const auto object = setup_.store->make_object(
      {.key = std::string{record.key}, .event_time = record.event_time}, std::move(payload));
  object->assign(ObjectId{record.offset});
  step.inputs.push_back(object);
}

void SourceCollector::send_batch(SourceStep step, const std::string& partition,
                                 std::string position) {
  {
    const std::lock_guard lock{mutex_};
    holds_.on_records(partition, uptime());
    partitions_.try_emplace(partition);
  }
  make_known(partition);
  send_changes();
  step.read.partition = partition;
  step.positions[partition] = std::move(position);
  apply_changes(step.positions, setup_.positions);
  setup_.on_step(std::move(step));
}

void SourceCollector::send_changes(bool is_start) {
  SourceStep step{
      .read = setup_.read, .positions = std::exchange(moved_, {}), .is_start = is_start};
  {
    const std::lock_guard lock{mutex_};
    holds_.take_changes(step.read);
  }
  if (step.positions.empty() && !step.needs_request()) return;
  apply_changes(step.positions, setup_.positions);
  if (step.needs_request() && unheard_since_) {
    unheard_since_.reset();
    std::vector<std::string>& known = step.read.known.emplace();
    for (const auto& [partition, position] : setup_.positions) known.push_back(partition);
  }
  setup_.on_step(std::move(step));
}

void SourceCollector::end_call(bool has_asked, bool is_last) {
  reserved_.reset();
  if (has_asked) {
    const std::lock_guard lock{mutex_};
    holds_.release_silent(uptime());
  }
  // A source with no partitions must not hold watermarks back for ever either.
  const bool is_due = is_last || (!setup_.read.is_bounded && unheard_since_ &&
                                  uptime() - *unheard_since_ >= setup_.idle);
  send_changes(has_asked && unheard_since_ && is_due);
}

void SourceCollector::restart_silence() {
  const std::lock_guard lock{mutex_};
  holds_.restart_silence(uptime());
}

Duration SourceCollector::time_to_wait() const {
  return std::max(holds_.next_release() - uptime(), Duration{});
}

bool SourceCollector::is_at_end() const {
  return std::ranges::all_of(partitions_, [](const auto& one) { return one.second.is_at_end; });
}

SourceStatus SourceCollector::status(std::size_t most_listed) const {
  const std::lock_guard lock{mutex_};
  SourceStatus all{.partition_count = partitions_.size()};
  std::vector<const decltype(partitions_)::value_type*> listed;
  for (const auto& partition : partitions_) {
    all.offset += partition.second.offset;
    all.lag += partition.second.lag;
    if (all.error.empty()) all.error = partition.second.error;
    listed.push_back(&partition);
  }
  if (most_listed == 0) return all;
  std::ranges::stable_sort(listed, {}, [](const auto* one) {
    return std::pair{one->second.error.empty(), one->second.lag == 0};
  });
  listed.resize(std::min(listed.size(), most_listed));
  for (const auto* one : listed) {
    all.partitions.push_back({one->first, one->second, holds_.holds(one->first)});
  }
  return all;
}

}  // namespace sakia::impl
