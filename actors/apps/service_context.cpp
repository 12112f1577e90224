#include "actors/apps/service_context.hpp"

namespace sakia::impl {

Async<> ServiceContext::store(AppStorage& storage, JournalEntry entry) const {
  std::string error;
  const auto add = [&](Strand::Job done) {
    entry.may_fail = true;
    entry.done = [&error, done = std::move(done)](const std::string& cause) {
      error = cause;
      done();
    };
    storage.journal.add(std::move(entry));
  };
  co_await strand.until_called(add);
  if (!error.empty()) throw Error{error};
}

Async<> ServiceContext::await_standbys(AppStorage& storage) const {
  JournalEntry empty = storage.bare_entry();
  try {
    co_await store(storage, std::move(empty));
  } catch (const Error& error) {
    throw Refused{Refusal::Kind::unavailable, error.what()};
  }
}

Async<> ServiceContext::read_settled(AppStorage& storage, const Strand::Job& read,
                                     const std::function<bool()>& is_in_doubt) const {
  for (;;) {
    co_await strand.run(readers, read);
    if (!is_in_doubt()) co_return;
    co_await await_standbys(storage);
  }
}

}  // namespace sakia::impl
