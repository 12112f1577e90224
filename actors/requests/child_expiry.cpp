#include "actors/requests/child_expiry.hpp"

#include <utility>

namespace sakia::impl {

void ChildExpiry::serve(const AppStoragePtr& storage) {
  storage->journal.ask_parents_with([this,
                                     weak = std::weak_ptr{storage}](std::set<RequestId> parents) {
    context_.strand.post([this, round = std::make_shared<Round>(Round{weak, std::move(parents)})] {
      ask_more(round);
    });
  });
}

void ChildExpiry::ask_more(const std::shared_ptr<Round>& round) {
  // So that clients' reads do not queue behind these.
  constexpr std::size_t most_open_questions = 8;
  const AppStoragePtr storage = round->storage.lock();
  if (!storage || context_.phase != ServicePhase::serving) return;
  while (round->open < most_open_questions && !round->unasked.empty()) {
    const RequestId parent = round->unasked.extract(round->unasked.begin()).value();
    ++round->open;
    // In a later job, since the answer may come at once.
    children_.ask_if_done(parent, context_.strand.on_loop([this, round, parent](bool is_done) {
      --round->open;
      if (is_done) round->done.insert(parent);
      ask_more(round);
    }));
  }
  if (round->open == 0) storage->journal.answer_for_parents(std::move(round->done));
}

}  // namespace sakia::impl
