#include "actors/requests/key_reader.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {

void KeyReader::look_up(const ServedAppPtr& app, std::string key, Reply<Found> reply) {
  read_state(app, std::move(key), [reply = std::move(reply)](Answer<State> answer) {
    if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
    reply(std::get<State>(std::move(answer)).owner);
  });
}

void KeyReader::read_state(const ServedAppPtr& app, std::string key, Reply<State> reply) {
  const auto [queue, is_first] = queues_.try_emplace(app.get());
  queue->second.keys.push_back(std::move(key));
  queue->second.replies.push_back(std::move(reply));
  if (is_first) read_queue(app);
}

void KeyReader::read_queue(const ServedAppPtr& app) {
  Queue queue = std::exchange(queues_.at(app.get()), {});
  if (queue.keys.empty()) return void(queues_.erase(app.get()));
  auto on_read = [this, app, replies = std::move(queue.replies)](Answer<Rows> answer) {
    auto* rows = std::get_if<Rows>(&answer);
    for (std::size_t i = 0; i < replies.size(); ++i) {
      rows != nullptr ? replies[i](state_of(std::move(rows->at(i))))
                      : replies[i](std::get<Refusal>(answer));
    }
    read_queue(app);
  };
  context_.answer(read(app, std::move(queue.keys)), std::move(on_read), app->storage);
}

Async<KeyReader::Rows> KeyReader::read(ServedAppPtr app, std::vector<std::string> keys) {
  JournalReader& reader = app->storage->reader;
  const auto is_of_another_node = [&](const std::optional<KeyedRequest>& row) {
    return row && app->storage->may_be_elsewhere(row->key.request);
  };
  const auto bytes_of = [](const std::optional<KeyedRequest>& row) {
    return row ? std::string_view{row->row} : std::string_view{};
  };
  Rows rows;
  Rows before;
  const Strand::Job read = [&] {
    before = std::exchange(rows, reader.keyed(app->slot->number, keys));
  };
  const std::function<bool()> is_in_doubt = [&] {
    return std::ranges::any_of(rows, is_of_another_node) &&
           !std::ranges::equal(rows, before, {}, bytes_of, bytes_of);
  };
  co_await context_.read_settled(*app->storage, read, is_in_doubt);
  co_return rows;
}

KeyReader::State KeyReader::state_of(std::optional<KeyedRequest> row) const {
  if (!row) return {};
  if (!row->head) return {std::nullopt, std::move(row->row)};
  const RequestId id = row->key.request;
  // A retry may have revived it since that was read.
  const bool is_kept =
      requests_.summary_of(*row->head) || requests_.find(id) || requests_.rewrites().contains(id);
  return {is_kept ? Found{std::move(row->key)} : std::nullopt, std::move(row->row)};
}

}  // namespace sakia::impl
