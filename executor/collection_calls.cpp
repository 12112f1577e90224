#include "executor/collection_calls.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// The same keys, in ranges that neither overlap nor touch.
std::vector<KeyRange> joined_ranges(std::vector<KeyRange> ranges) {
  std::ranges::sort(ranges, {}, &KeyRange::from);
  std::vector<KeyRange> joined;
  for (KeyRange& next : ranges) {
    if (joined.empty() || (!joined.back().to.empty() && joined.back().to < next.from)) {
      joined.push_back(std::move(next));
    } else if (!joined.back().to.empty() && next.ends_after(joined.back().to)) {
      joined.back().to = std::move(next.to);
    }
  }
  return joined;
}

}  // namespace

SegmentId CollectionCalls::open(const FunctionSetup& function, wire::Reader& message) {
  views_ = message.get<wire::Views>();
  for (const CollectionUse& use : function.collections) {
    open_.push_back({&use, message.get<layout::Ref>()});
  }
  return views_.segment;
}

void CollectionCalls::reset() {
  if (open_.empty()) return;
  open_.clear();
  replaced_.clear();
  written_size_ = 0;
}

CollectionCalls::Open& CollectionCalls::declared(std::string_view collection) {
  for (Open& each : open_) {
    if (each.use->name == collection) return each;
  }
  std::vector<std::string> names;
  for (const Open& each : open_) names.push_back(each.use->name);
  throw Error{"the collection " + quote(collection) +
              " is not declared in its `reads` or `writes`" + suggest(collection, names)};
}

std::optional<layout::Found> CollectionCalls::get(std::string_view collection,
                                                  std::string_view key) {
  Open& from = declared(collection);
  if (const auto own = from.writes.find(key); own != from.writes.end()) {
    if (!own->second.value) return std::nullopt;
    own->second.was_read = true;
    return layout::Found{own->first, *own->second.value};
  }
  if (notes_reads(from) && !from.reads.contains(key)) from.reads.emplace(key);
  return table_of(from).find(key);
}

layout::Reader CollectionCalls::table_of(const Open& open) const {
  return {segment_, open.root, open.use->is_strong ? views_.strong_time : views_.eventual_time};
}

void CollectionCalls::scan(std::string_view collection, KeyRange range, std::size_t most,
                           const std::function<void(layout::Found)>& take) {
  Open& from = declared(collection);
  if (most == 0 || !range.ends_after(range.from)) return;
  // The last row that is wanted ends the range, since no later key could change the result.
  const auto give = [&](layout::Found row) {
    take(row);
    if (--most == 0) range.to = KeyRange::after(row.key);
  };
  auto own = from.writes.lower_bound(range.from);
  const auto give_own_before = [&](std::optional<std::string_view> end) {
    for (; own != from.writes.end() && range.ends_after(own->first) && (!end || own->first < *end);
         ++own) {
      if (!own->second.value) continue;
      own->second.was_read = true;
      give({own->first, *own->second.value});
    }
  };
  table_of(from).scan(range.from, [&](layout::Found stored) {
    give_own_before(stored.key);
    if (!range.ends_after(stored.key)) return false;
    if (own == from.writes.end() || own->first != stored.key) give(stored);
    return true;
  });
  give_own_before(std::nullopt);
  if (notes_reads(from)) from.scans.push_back(std::move(range));
}

void CollectionCalls::put(std::string_view collection, std::string_view key,
                          std::optional<std::string_view> value, std::optional<Duration> ttl) {
  Open& into = declared(collection);
  if (!into.use->is_written) {
    throw Error{"the collection " + quote(collection) + " is not declared in its `writes`"};
  }
  if (ttl && (*ttl <= Duration{} || *ttl > limits::duration)) {
    throw Error{"the ttl of a put into " + quote(collection) +
                " must be longer than zero, and at most ten years"};
  }
  const std::size_t size = value.value_or("").size();
  if (size > limits::value_size) {
    throw Error{"a value of " + std::to_string(size) + " bytes for the collection " +
                quote(collection) + " passes the limit of " + format_size(limits::value_size)};
  }
  const auto [place, is_new] = into.writes.try_emplace(std::string{key});
  Written& written = place->second;
  written_size_ += size + (is_new ? key.size() : 0) - (written.value ? written.value->size() : 0);
  if (written_size_ > limits::writes_size) {
    throw Error{"its writes to collections pass the limit of " + format_size(limits::writes_size) +
                " for one invocation"};
  }
  auto made = value ? std::make_unique<std::string>(*value) : nullptr;
  if (written.was_read) replaced_.push_back(std::move(written.value));
  written = {std::move(made), ttl.value_or(Duration{})};
}

void CollectionCalls::record(Scratch& out) const {
  for (const Open& each : open_) {
    for (const std::string& key : each.reads) {
      wire::put(out, wire::Call{wire::Verb::read, each.use->index});
      wire::put_text(out, key);
    }
    for (const KeyRange& range : joined_ranges(each.scans)) {
      wire::put(out, wire::Call{wire::Verb::scan, each.use->index});
      wire::put_text(out, range.from);
      wire::put_text(out, range.to);
    }
    for (const auto& [key, written] : each.writes) {
      wire::put(out,
                wire::Call{written.value ? wire::Verb::put : wire::Verb::erase, each.use->index});
      wire::put_text(out, key);
      if (!written.value) continue;
      wire::put_text(out, *written.value);
      wire::put(out, written.ttl);
    }
  }
}

}  // namespace sakia::impl
