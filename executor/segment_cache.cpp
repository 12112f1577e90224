#include "executor/segment_cache.hpp"

#include <algorithm>

namespace sakia::impl {

const SegmentCache::Entry& SegmentCache::find(SegmentId id, Scratch& inbox) {
  const auto known =
      std::find_if(entries_.begin(), entries_.end(), [&](const Entry& e) { return e.id == id; });
  if (known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
  } else {
    const auto [info, file] = fetch(id, inbox);
    Entry entry{id, info.kind, {file.get(), info.size, Mapping::Access::read}, {}};
    if (info.kind == SegmentKind::memory || info.kind == SegmentKind::spill) {
      entry.writable.emplace(file.get(), info.size, Mapping::Access::write);
    }
    entries_.push_front(std::move(entry));
  }
  used_files_ = used_files_ || is_on_disk(entries_.front().kind);
  return entries_.front();
}

std::optional<SegmentCache::Place> SegmentCache::open_file(const char* address, Scratch& inbox) {
  for (const Entry& entry : entries_) {
    for (const Mapping* mapping : {&entry.read_only, entry.writable ? &*entry.writable : nullptr}) {
      if (mapping == nullptr) continue;
      const std::uint64_t offset = reinterpret_cast<std::uintptr_t>(address) -
                                   reinterpret_cast<std::uintptr_t>(mapping->data());
      if (offset < mapping->size()) return Place{fetch(entry.id, inbox).second, offset};
    }
  }
  return std::nullopt;
}

std::pair<wire::SegmentInfo, Fd> SegmentCache::fetch(SegmentId id, Scratch& inbox) {
  node_.tell(wire::Record::segment, [&](std::string& out) { wire::put(out, id); });
  const auto info = node_.await_answer(inbox).value().get<wire::SegmentInfo>();
  return {info, node_.receive_file()};
}

void SegmentCache::shed_file_pages(Duration now) {
  constexpr Duration interval = std::chrono::milliseconds{5};
  if (!used_files_ || now - last_shed_ < interval) return;
  for (const Entry& entry : entries_) {
    if (!is_on_disk(entry.kind)) continue;
    entry.read_only.forget(0, entry.read_only.size());
    if (entry.writable) entry.writable->forget(0, entry.writable->size());
  }
  used_files_ = false;
  last_shed_ = now;
}

void SegmentCache::blank() const {
  for (const Entry& entry : entries_) {
    entry.read_only.blank();
    if (entry.writable) entry.writable->blank();
  }
}

void SegmentCache::unmap_inputs(const std::set<SegmentId>& in_use) {
  entries_.remove_if([&](const Entry& entry) {
    return entry.kind == SegmentKind::input && !in_use.contains(entry.id);
  });
  kept_count_ = in_use.size();
}

}  // namespace sakia::impl
