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

}  // namespace sakia::impl
