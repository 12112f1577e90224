// Questions about requests. Memory answers if it can, and else the disk.
#include "buckets/journal/keys.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "server/books.hpp"
#include "server/late_requests.hpp"
#include "server/limits.hpp"
#include "server/stored_requests.hpp"

#include <algorithm>
#include <charconv>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using Kind = Refusal::Kind;

RequestResult result_of(const RequestSummary& summary, std::vector<ObjectPtr> replies = {}) {
  return {summary.id, summary.state, summary.is_timed_out, summary.error, std::move(replies)};
}

/// It needs the books' mutex.
RequestDetails details_of(const Books& books, RequestSummary summary, Params params,
                          Timeline timeline) {
  const ServedAppPtr app = books.find_app(summary.app);
  std::ranges::stable_sort(timeline.attempts, {}, &AttemptRecord::started_at);
  return {std::move(summary),
          std::move(params),
          {},
          std::move(timeline.attempts),
          timeline.omitted,
          app ? app->live_watermarks() : std::vector<Watermark>{}};
}

Refusal result_gone(RequestId id) {
  return {Kind::gone, "the result of the request " + to_string(id) +
                          " is not kept; only async and keyed calls are durable"};
}

RequestSummary visible(Books& books, const RequestHead& head) {
  const std::lock_guard lock{books.mutex};
  auto summary = books.summary_of(head);
  if (!summary) refuse(books.unknown_request(head.summary.id));
  return std::move(*summary);
}

/// A request that runs by the disk and not by memory is about to start, or its app is not loaded.
/// This has `again` called a little later with what is left of `wait`, if anything is.
bool ask_later(Books& books, Duration wait, std::function<void(Duration)> again) {
  if (wait <= Duration{} || books.phase >= Books::Phase::drained) return false;
  const Duration pause = std::min<Duration>(wait, 100ms);
  const Duration rest = wait == Duration::max() ? wait : wait - pause;
  books.timers.post([again = std::move(again), rest] { again(rest); }, pause);
  return true;
}

/// Runs `read` on a thread that may block. It answers with what that returns, unless it is none.
/// `storage` is the one that it reads, or null.
template <class T, class Read>
void from_disk(Books& books, const AppStoragePtr& storage, Reply<T> reply, Read read) {
  if (books.phase >= Books::Phase::stopping) return reply(server_is_stopping());
  books.readers.post([storage, reply = std::move(reply), read = std::move(read)] {
    auto answer = answer_of<std::optional<T>>([&] { return read(reply); });
    if (auto* refusal = std::get_if<Refusal>(&answer)) {
      return reply(storage ? unless_moved(*storage, std::move(*refusal)) : std::move(*refusal));
    }
    if (auto& value = std::get<0>(answer)) reply(std::move(*value));
  });
}

/// Where a request stands in a list.
struct Position {
  Time created_at;
  RequestId id;

  friend auto operator<=>(const Position&, const Position&) = default;
};

std::string to_cursor(Position position) {
  return std::to_string(position.created_at.time_since_epoch().count()) + "." +
         to_string(position.id);
}

Position from_cursor(std::string_view cursor) {
  Duration::rep time = 0;
  std::from_chars(cursor.data(), cursor.data() + cursor.size(), time);
  const Position position{
      Time{Duration{time}},
      parse_request_id(cursor.substr(cursor.find('.') + 1)).value_or(RequestId{})};
  if (to_cursor(position) == cursor) return position;
  refuse({Kind::invalid, quote(cursor) + " is no cursor; pass the \"next\" of a page"});
}

/// Gathers the newest requests that pass a filter: one more than it asks for.
class Listing {
 public:
  Listing(Books& books, const RequestFilter& filter) : books_{books}, filter_{filter} {
    if (filter.limit < 1 || filter.limit > limits::listed_requests) {
      refuse({Kind::invalid,
              "the limit must be from 1 to " + std::to_string(limits::listed_requests)});
    }
    if (!filter.before.empty()) before_ = from_cursor(filter.before);
  }

  RequestPage page() {
    std::map<AppStoragePtr, std::vector<std::string>> shelves;
    for (const ServedAppPtr& app : chosen_apps()) {
      add_unstored(*app);
      // One that ends meanwhile moves to a shelf that is read later.
      using enum RequestState;
      for (const RequestState state : {running, succeeded, failed, cancelled}) {
        if (passes(state)) shelves[app->storage].push_back(keys::shelf(app->slot->number, state));
      }
    }
    for (const auto& [storage, its_shelves] : shelves) add_stored(storage->reader, its_shelves);

    RequestPage page;
    if (found_.size() > filter_.limit) {
      found_.erase(found_.begin());
      page.next = to_cursor(found_.begin()->first);
    }
    for (auto item = found_.rbegin(); item != found_.rend(); ++item) {
      auto* reader = std::get_if<JournalReader*>(&item->second);
      const auto head =
          reader ? (*reader)->head(item->first.id) : std::get<RequestHead>(item->second);
      const std::lock_guard lock{books_.mutex};
      auto summary = head ? books_.summary_of(*head) : std::nullopt;
      if (summary && passes(summary->state)) page.requests.push_back(std::move(*summary));
    }
    return page;
  }

 private:
  [[nodiscard]] bool passes(RequestState state) const {
    return filter_.state.value_or(state) == state;
  }

  [[nodiscard]] std::vector<ServedAppPtr> chosen_apps() const {
    const std::lock_guard lock{books_.mutex};
    if (const auto refusal = filter_.app ? books_.misdirection(*filter_.app) : std::nullopt) {
      refuse(*refusal);
    }
    std::vector<ServedAppPtr> apps;
    for (const auto& [name, app] : books_.apps) {
      if (filter_.app.value_or(name) == name && app->storage->is_sure()) apps.push_back(app);
    }
    return apps;
  }

  template <class Source>
  void add(Position position, const Source& source) {
    if (before_ && position >= *before_) return;
    if (found_.size() > filter_.limit && position < found_.begin()->first) return;
    found_[position] = source;
    if (found_.size() > filter_.limit + 1) found_.erase(found_.begin());
  }

  void add_unstored(const ServedApp& app) {
    const std::lock_guard lock{books_.mutex};
    const auto add_one = [&](const LiveRequest& request) {
      const RequestSummary& summary = request.head.summary;
      if (request.is_stored || !passes(summary.state)) return;
      if (summary.ended_at.value_or(never) < cutoff_) return;
      add({summary.created_at, summary.id}, request.head);
    };
    std::for_each(app.non_durable.rbegin(), app.non_durable.rend(),
                  [&](auto* one) { add_one(*one); });
    std::for_each(app.recent.rbegin(), app.recent.rend(), [&](auto& one) { add_one(*one); });
  }

  void add_stored(JournalReader& reader, const std::vector<std::string>& shelves) {
    const std::string before =
        before_ ? keys::position({.id = before_->id, .created_at = before_->created_at}) : "";
    for (const auto& [time, id] : reader.newest(shelves, before, filter_.limit + 1, cutoff_)) {
      add({time, id}, &reader);
    }
  }

  Books& books_;
  const RequestFilter& filter_;
  const Time cutoff_ = books_.clock.cutoff(books_.node->now(), books_.options.retention);
  std::optional<Position> before_;
  std::map<Position, std::variant<RequestHead, JournalReader*>> found_;
};

/// `Tracker::watch`. Returns true if the caller is done: it waits, or has been refused, after which
/// `lock` is no longer held.
template <class T>
bool wait_for(Books& books, std::unique_lock<std::mutex>& lock, const LivePtr& request,
              Duration wait, const Reply<T>& reply, LiveRequest::Wake wake) {
  try {
    return books.tracker.watch(request, wait, std::move(wake));
  } catch (const Refused& refused) {
    lock.unlock();
    reply(refused.refusal());
    return true;
  }
}

}  // namespace

std::string cursor_of(const RequestSummary& request) {
  return to_cursor({request.created_at, request.id});
}

void Service::list(RequestFilter filter, Reply<RequestPage> reply) {
  from_disk(*books_, nullptr, std::move(reply),
            [&books = *books_, filter = std::move(filter)](auto&) {
              return Listing{books, filter}.page();
            });
}

void Service::describe(RequestId id, Duration wait, Reply<RequestDetails> reply) {
  Books& books = *books_;
  std::unique_lock lock{books.mutex};
  const AppStoragePtr storage = storage_or_refuse(books, lock, id, reply);
  if (!storage) return;
  const LivePtr request = books.find_request(id);
  if (auto summary = request ? books.summary_of(request->head) : std::nullopt) {
    if (request->is_running() && wait > Duration{} &&
        wait_for(books, lock, request, wait, reply,
                 [this, id, reply](auto*) { describe(id, {}, reply); })) {
      return;
    }
    RequestDetails details =
        details_of(books, std::move(*summary), request->params, request->timeline);
    const VersionPtr version = request->version;
    lock.unlock();
    if (!version) return reply(std::move(details));
    return books.node->inspect(
        version->handle, id,
        [details = std::move(details), reply = std::move(reply)](RequestActivity activity) mutable {
          details.activity = std::move(activity);
          reply(std::move(details));
        });
  }
  lock.unlock();
  using Found = std::optional<RequestDetails>;
  from_disk(books, storage, std::move(reply), [=, this, &books](const auto& reply) -> Found {
    auto stored = storage->reader.request(id, {});
    if (!stored) refuse(books.unknown_request(id));
    RequestSummary summary = visible(books, stored->head);
    const auto again = [this, id, reply](Duration rest) { describe(id, rest, reply); };
    if (summary.state == RequestState::running && ask_later(books, wait, again)) return {};
    const std::lock_guard lock{books.mutex};
    RequestDetails details = details_of(books, std::move(summary), std::move(stored->body.params),
                                        std::move(stored->body.timeline));
    if (std::string why = why_waiting(books, stored->head); !why.empty()) {
      details.activity.waits.push_back({.text = std::move(why)});
    }
    return details;
  });
}

void Service::result(RequestId id, Duration wait, Reply<RequestResult> reply) {
  Books& books = *books_;
  std::unique_lock lock{books.mutex};
  const AppStoragePtr storage = storage_or_refuse(books, lock, id, reply);
  if (!storage) return;
  const LivePtr request = books.find_request(id);
  if (request && (request->is_running() || request->result || !request->is_stored)) {
    const auto wake = [id, reply](const RequestResult* end) {
      reply(end != nullptr ? *end : RequestResult{id});
    };
    const bool is_running = request->is_running();
    if (is_running && wait > Duration{} && wait_for(books, lock, request, wait, reply, wake))
      return;
    lock.unlock();  // Once it has ended, what is read below stays as it is.
    if (is_running) return reply(RequestResult{id});
    if (!request->result) return reply(result_gone(id));
    return reply(result_of(request->head.summary, *request->result));
  }
  lock.unlock();
  using Found = std::optional<RequestResult>;
  from_disk(books, storage, std::move(reply), [=, this, &books](const auto& reply) -> Found {
    const auto head = storage->reader.head(id);
    if (!head) refuse(storage->was_non_durable(id) ? result_gone(id) : books.unknown_request(id));
    const RequestSummary summary = visible(books, *head);
    const auto again = [this, id, reply](Duration rest) { result(id, rest, reply); };
    if (summary.state == RequestState::running && ask_later(books, wait, again)) return {};
    if (summary.state != RequestState::succeeded) return result_of(summary);
    auto stored = storage->reader.request(id, [&](auto) -> AppStore& { return *books.scratch; });
    if (!stored) refuse(books.unknown_request(id));
    return result_of(summary, std::move(stored->body.replies));
  });
}

void Service::cancel(RequestId id, Reply<RequestSummary> reply) {
  Books& books = *books_;
  if (!reply) reply = [](const auto&) {};
  const auto tell = [this, id, reply](const RequestResult*) {
    describe(id, {}, [this, id, reply](Answer<RequestDetails> answer) {
      if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
      RequestSummary& summary = std::get<RequestDetails>(answer).summary;
      if (summary.kept_size > 0) return delete_late(*books_, id, reply);
      if (summary.state != RequestState::running) return reply(std::move(summary));
      if (auto refusal = if_not_loaded(*books_, summary.app)) return reply(std::move(*refusal));
      reply(Refusal{
          Kind::unavailable,
          "the request " + to_string(id) +
              " cannot be cancelled now: its app is not loaded, or the server is stopping"});
    });
  };
  std::unique_lock lock{books.mutex};
  const AppStoragePtr storage = storage_or_refuse(books, lock, id, reply);
  if (!storage) return;
  const LivePtr request = books.find_request(id);
  if (request && request->is_running()) {
    books.node->cancel(request->version->handle, id);
    if (wait_for(books, lock, request, Duration::max(), reply, tell)) return;
  }
  const bool may_wait = !request && std::ranges::any_of(books.apps, [](const auto& entry) {
    return !entry.second->error.empty() || !entry.second->unloaded.empty();
  });
  lock.unlock();
  if (!may_wait || books.phase >= Books::Phase::stopping) return tell(nullptr);
  books.admin.post([&books, storage, id, tell, reply] {
    try {
      cancel_if_waiting(books, *storage, id);
    } catch (const std::exception&) {
      return reply(unless_moved(*storage, current_refusal()));
    }
    tell(nullptr);
  });
}

}  // namespace sakia::impl
