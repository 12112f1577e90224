#include "executor/collection_calls.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

namespace sakia::impl {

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
  if (views_.notes_reads != 0 && from.use->is_strong && !from.reads.contains(key)) {
    from.reads.emplace(key);
  }
  return layout::find(segment_, views_.seed, from.root, key);
}

void CollectionCalls::put(std::string_view collection, std::string_view key,
                          std::optional<std::string_view> value) {
  Open& into = declared(collection);
  if (!into.use->is_written) {
    throw Error{"the collection " + quote(collection) + " is not declared in its `writes`"};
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
  written = {std::move(made)};
}

void CollectionCalls::record(Scratch& out) const {
  for (const Open& each : open_) {
    for (const std::string& key : each.reads) {
      wire::put(out, wire::Call{wire::Verb::read, each.use->index});
      wire::put_text(out, key);
    }
    for (const auto& [key, written] : each.writes) {
      wire::put(out,
                wire::Call{written.value ? wire::Verb::put : wire::Verb::erase, each.use->index});
      wire::put_text(out, key);
      if (written.value) wire::put_text(out, *written.value);
    }
  }
}

}  // namespace sakia::impl
