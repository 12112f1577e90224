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

  void add_unstored(const RequestHead& head) {
    const RequestSummary& summary = head.summary;
    if (!passes(summary.state) || summary.ended_at.value_or(never) < cutoff_) return;
    add({summary.created_at, summary.id}, head);
  }

  /// Copies what only memory has of an app.
  void add_memory(const LiveRequestTable::OfApp& in_memory) {
    const auto add_one = [this](const auto& request) {
      if (!request->is_stored) add_unstored(request->head);
    };
    std::for_each(in_memory.non_durable.rbegin(), in_memory.non_durable.rend(), add_one);
    std::for_each(in_memory.recent.rbegin(), in_memory.recent.rend(), add_one);
  }

  /// Before `read`.
  [[nodiscard]] std::vector<RequestHead> unstored() const {
    std::vector<RequestHead> heads;
    for (const auto& [position, head] : found_) heads.push_back(std::get<RequestHead>(head));
    return heads;
  }

  /// Notes where the app's requests are stored.
  void add_shelves(const ServedApp& app) {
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
                                 const LiveRequestTable& requests, RequestFilter filter,
                                 std::vector<RequestHead> others) {
  Listing listing{filter, context.clock.cutoff(context.now(), context.options.retention)};
  for (const RequestHead& head : others) listing.add_unstored(head);
  if (filter.app) {
    if (const auto refusal = apps.misdirection(*filter.app)) refuse(*refusal);
  }
  for (const auto& [name, app] : apps.all()) {
    if (filter.app.value_or(name) != name || apps.misdirection(name)) continue;
    listing.add_memory(requests.of(*app));
    listing.add_shelves(*app);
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

std::vector<RequestHead> list_unstored(const ServiceContext& context, const ServedApp& app,
                                       const LiveRequestTable& requests,
                                       const RequestFilter& filter) try {
  Listing listing{filter, context.clock.cutoff(context.now(), context.options.retention)};
  listing.add_memory(requests.of(app));
  return listing.unstored();
} catch (const Refused&) {
  return {};  // The home says what is wrong with it.
}

}  // namespace sakia::impl
