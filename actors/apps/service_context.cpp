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
  JournalEntry empty{.app = std::make_shared<AppSlot>(AppSlot{AppNumber{}, storage.app})};
  try {
    co_await store(storage, std::move(empty));
  } catch (const Error& error) {
    throw Refused{Refusal::Kind::unavailable, error.what()};
  }
}

}  // namespace sakia::impl
