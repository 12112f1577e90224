#include "actors/requests/idempotency_keys.hpp"

#include "core/text.hpp"

namespace sakia::impl {

bool IdempotencyKeys::arrive(const std::string& key, Call call) {
  std::vector<Call>& calls = open_[key];
  calls.push_back(std::move(call));
  return calls.size() == 1;
}

std::vector<IdempotencyKeys::Verdict> IdempotencyKeys::settle(const std::string& key,
                                                              const Answer<StoredKey>& owner) {
  const auto* stored = std::get_if<StoredKey>(&owner);
  const auto calls = open_.extract(key);
  std::vector<Verdict> verdicts;
  for (Call& call : calls.mapped()) {
    Answer<RequestId>& request = verdicts.emplace_back(Verdict{std::move(call.reply)}).request;
    if (stored == nullptr) {
      request = std::get<Refusal>(owner);
    } else if (stored->matches(call.digest, call.delay)) {
      request = stored->request;
    } else {
      request = key_mismatch(key);
    }
  }
  return verdicts;
}

Refusal key_mismatch(std::string_view key) {
  return {Refusal::Kind::mismatch,
          "the idempotency key " + quote(key) +
              " came before with another body, target, delay or parameters; use a new key"};
}

}  // namespace sakia::impl
