#include "actors/requests/request_listing.hpp"

#include "actors/apps/limits.hpp"
#include "buckets/journal/keys.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <charconv>

namespace sakia::impl {
namespace {

/// Where a request stands in a list.
struct ListPosition {
  Time created_at;
  RequestId id;

  [[nodiscard]] std::string cursor() const {
    return cursor_of({.id = id, .created_at = created_at});
  }
  friend auto operator<=>(const ListPosition&, const ListPosition&) = default;
};

ListPosition from_cursor(std::string_view cursor) {
  Duration::rep time = 0;
  std::from_chars(cursor.data(), cursor.data() + cursor.size(), time);
  const ListPosition position{
      Time{Duration{time}},
      parse_request_id(cursor.substr(cursor.find('.') + 1)).value_or(RequestId{})};
  if (position.cursor() == cursor) return position;
  refuse({Refusal::Kind::invalid, quote(cursor) + " is no cursor; pass the \"next\" of a page"});
}

/// Gathers the newest requests that pass a filter: one more than the filter asks for.
class Listing {
 public:
  /// Requests that ended before `cutoff` have expired.
  Listing(const RequestFilter& filter, Time cutoff) : filter_{filter}, cutoff_{cutoff} {
    if (filter.limit < 1 || filter.limit > limits::listed_requests) {
      refuse({Refusal::Kind::invalid,
              "the limit must be from 1 to " + std::to_string(limits::listed_requests)});
    }
    if (!filter.before.empty()) before_ = from_cursor(filter.before);
  }

  [[nodiscard]] bool passes(RequestState state) const {
    return filter_.state.value_or(state) == state;
  }

  /// Copies what only memory has of the app, and notes where the rest is stored.
  void add_app(const ServedApp& app, const LiveRequestTable::OfApp& in_memory) {
    const auto add_one = [this](const auto& request) {
      const RequestSummary& summary = request->head.summary;
      if (request->is_stored || !passes(summary.state)) return;
      if (summary.ended_at.value_or(never) < cutoff_) return;
      add({summary.created_at, summary.id}, request->head);
    };
    std::for_each(in_memory.non_durable.rbegin(), in_memory.non_durable.rend(), add_one);
    std::for_each(in_memory.recent.rbegin(), in_memory.recent.rend(), add_one);
    // One that ends meanwhile moves to a shelf that is read later.
    using enum RequestState;
    for (const RequestState state : {running, succeeded, failed, cancelled}) {
      if (passes(state)) shelves_[app.storage].push_back(keys::shelf(app.slot->number, state));
    }
  }

  /// Reads the stores, and returns the heads of the page, newest first. It blocks.
  std::vector<RequestHead> read(std::string& next) {
    const std::string before =
        before_ ? keys::position({.id = before_->id, .created_at = before_->created_at}) : "";
    for (const auto& [storage, shelves] : shelves_) {
      JournalReader& reader = storage->reader;
      for (const auto& [time, id] : reader.newest(shelves, before, filter_.limit + 1, cutoff_)) {
        add({time, id}, &reader);
      }
    }
    if (found_.size() > filter_.limit) {
      found_.erase(found_.begin());
      next = found_.begin()->first.cursor();
    }
    std::vector<RequestHead> heads;
    for (auto item = found_.rbegin(); item != found_.rend(); ++item) {
      auto* reader = std::get_if<JournalReader*>(&item->second);
      auto head = reader ? (*reader)->head(item->first.id) : std::get<RequestHead>(item->second);
      if (head) heads.push_back(std::move(*head));
    }
    return heads;
  }

 private:
  template <class Source>
  void add(ListPosition position, const Source& source) {
    if (before_ && position >= *before_) return;
    if (found_.size() > filter_.limit && position < found_.begin()->first) return;
    found_[position] = source;
    if (found_.size() > filter_.limit + 1) found_.erase(found_.begin());
  }

  const RequestFilter& filter_;
  const Time cutoff_;
  std::optional<ListPosition> before_;
  std::map<AppStoragePtr, std::vector<std::string>> shelves_;
  std::map<ListPosition, std::variant<RequestHead, JournalReader*>> found_;
};

}  // namespace

Async<RequestPage> list_requests(const ServiceContext& context, const AppTable& apps,
                                 const LiveRequestTable& requests, RequestFilter filter) {
  Listing listing{filter, context.clock.cutoff(context.now(), context.options.retention)};
  if (filter.app) {
    if (const auto refusal = apps.misdirection(*filter.app)) refuse(*refusal);
  }
  for (const auto& [name, app] : apps.all()) {
    if (filter.app.value_or(name) != name || !app->storage->is_sure()) continue;
    listing.add_app(*app, requests.of(*app));
  }
  RequestPage page;
  std::vector<RequestHead> heads;
  co_await context.strand.run(context.readers, [&] { heads = listing.read(page.next); });
  for (const RequestHead& head : heads) {
    auto summary = requests.summary_of(head);
    if (summary && listing.passes(summary->state)) page.requests.push_back(std::move(*summary));
  }
  co_return page;
}

}  // namespace sakia::impl
