// The simulated app, and the rules that its results must keep.
//
// `take` fans slices of a table out to `work`, which looks that up and hops on to `sign`. That
// draws a random mark for its part, and sends it to a group and to two triggers across requests.
// `total` joins the marks into a bill, which `charge` takes with side effects. `ship` needs that
// and an approval from outside, and replies with the bill. So an invocation that counts twice shows
// as a stray mark.
#pragma once

#include "buckets/store/store.hpp"
#include "buckets/work.hpp"
#include "tests/simulation/agenda.hpp"
#include "triggers/registry.hpp"

#include <iterator>
#include <set>
#include <sstream>

namespace sakia::impl::sim {

/// With `by_event_time`, all its requests run on one node.
inline std::shared_ptr<const Plan> shop_plan(std::int64_t batch_size, bool by_event_time) {
  AppSpec spec{.name = "shop", .entry = "take"};
  spec.functions = {{.name = "take", .sends = {"parts", "tables"}},
                    {.name = "work", .sends = {"drafts"}},
                    {.name = "sign", .sends = {"marks", "events", "stamps"}},
                    {.name = "total", .sends = {"bills"}},
                    {.name = "charge", .sends = {"gate"}, .side_effects = true},
                    {.name = "ship"},
                    {.name = "count"},
                    {.name = "window"}};
  for (FunctionSpec& function : spec.functions) function.attempts = 20;
  spec.triggers = {
      {"parts", "immediate", "work"},
      {"drafts", "immediate", "sign"},
      {"marks", "dynamic_group", "total"},
      {"bills", "immediate", "charge", {}, RerunSpec{"total", 30ms}},
      {"gate", "by_set", "ship", {{"keys", std::vector<std::string>{"paid", "approved"}}}},
      {"events", "by_batch_size", "count", {{"size", batch_size}}},
      {"stamps", "by_time", "window", {{"window", 500ms}}}};
  if (by_event_time) {
    spec.triggers.back().settings = {{"window", 500ms}, {"event_time", true}, {"late", "events"}};
  }
  spec.buckets = {{"gate", true}};
  return std::make_shared<const Plan>(make_plan(std::move(spec), TriggerRegistry{}));
}

class Shop {
 public:
  static constexpr std::size_t parts = 4;
  static constexpr std::uint64_t ride_size = 300;

  explicit Shop(Agenda& agenda) : agenda_{agenda} {}

  [[nodiscard]] const std::string& name_of(const Invocation& invocation) const {
    return names_->functions[invocation.function].spec.name;
  }
  [[nodiscard]] FunctionIndex function(const char* name) const {
    return names_->function_named(name);
  }
  [[nodiscard]] BucketIndex bucket(const std::string& name) const {
    return std::ranges::find(names_->buckets, name, &BucketPlan::name) - names_->buckets.begin();
  }

  /// Half are too large to ride along.
  std::string padded(std::string bytes) {
    bytes.resize(bytes.size() + (agenda_.one_in(2) ? agenda_.below(1500) + ride_size : 0), ' ');
    return bytes;
  }

  static Payload slice(const Payload& whole, std::uint64_t start, std::uint64_t size) {
    if (!whole.block() || size <= inline_size) return Payload{whole.bytes().substr(start, size)};
    return {whole.block(), whole.offset() + start, size};
  }

  /// Its bytes are its key, padded.
  std::shared_ptr<StoredObject> object(AppStore& store, const std::string& key,
                                       const std::string& text = {}) {
    const std::string bytes = padded(text.empty() ? key : text);
    return store.make_object({.key = key, .event_time = agenda_.now}, store.copy(bytes));
  }

  /// `table` is what `work` has looked up.
  Commit run(const Invocation& invocation, AppStore& store, const ObjectPtr& table) {
    const std::string& name = name_of(invocation);
    const std::string id = to_string(invocation.request->id);
    std::string text;
    for (const ObjectPtr& input : invocation.inputs) text += text_of(*input) + " ";
    const ObjectPtr& first = invocation.inputs.at(0);
    Commit commit;
    const auto send = [&](const char* to, std::shared_ptr<StoredObject> made) {
      commit.calls.emplace_back(Commit::Send{bucket(to), std::move(made)});
    };
    if (name == "take") {
      agenda_.check(text == id + " ", "a request has another's input");
      std::string all = id;
      std::vector<std::size_t> starts;
      for (std::size_t i = 0; i < parts; ++i) {
        starts.push_back((all += ' ').size());
        all += padded(id + static_cast<char>('a' + i));
      }
      starts.push_back(all.size());
      const Payload whole = store.copy(all);
      send("tables", store.make_object({.key = "table"}, whole));
      for (std::size_t i = 0; i < parts; ++i) {
        send("parts", store.make_object({}, slice(whole, starts[i], starts[i + 1] - starts[i])));
      }
    } else if (name == "work") {
      agenda_.check(!table || text_of(*table).starts_with(id + " "),
                    "a function has found another's table");
      // Passed on without a copy. Only a request that has ended has no table.
      send("drafts", store.make_object({.key = table ? "" : "lost"}, first->payload()));
    } else if (name == "sign") {
      const std::string mark =
          text_of(*first) + first->ref().key + "/" + std::to_string(agenda_.below(1'000'000'000));
      send("marks", object(store, mark));
      if (is_plain) return commit;
      send("events", object(store, "e" + mark));
      send("stamps", object(store, "s" + mark));
    } else if (name == "total" && !is_plain) {
      send("bills", object(store, "", text + "bill" + std::to_string(agenda_.draw())));
    } else if (name == "charge") {
      send("gate", store.make_object({.key = "paid"}, first->payload()));
    } else {
      commit.calls.emplace_back(
          Commit::Reply{object(store, "", name == "ship" ? text_of(*first) : text)});
    }
    return commit;
  }

  /// An attempt of `charge` begins, and lasts as long as the result. One on a machine that has
  /// frozen cannot be stopped in time, and is excused.
  std::shared_ptr<void> charge(const Invocation& invocation, std::shared_ptr<bool> has_frozen) {
    const Charge now{invocation.serial, text_of(*invocation.inputs.at(0))};
    const auto [first, is_new] = charges_.try_emplace(invocation.request->id, now);
    Charge& known = first->second;
    agenda_.check(known.serial == now.serial && known.bill == now.bill,
                  "a request is charged under two invocations, or for two bills");
    std::erase_if(known.running, [](auto& other) { return other.expired() || **other.lock(); });
    agenda_.check(known.running.empty(), "two attempts with side effects run at once");
    auto attempt = std::make_shared<std::shared_ptr<bool>>(std::move(has_frozen));
    known.running.push_back(attempt);
    return attempt;
  }

  [[nodiscard]] bool has_charged() const { return !charges_.empty(); }

  /// Each order has the bill that it was charged, with one mark for each part. Each trigger across
  /// requests has had those marks once, and no others.
  void audit(const std::map<RequestId, std::string>& results,
             const std::set<RequestId>& cancelled) const {
    std::multiset<std::string> due;
    std::multiset<std::string> counted;
    for (const auto& [id, result] : results) {
      std::istringstream stream{result};
      std::vector<std::string> words{std::istream_iterator<std::string>{stream}, {}};
      if (id.origin != 0) {
        counted.insert(words.begin(), words.end());
      } else if (!cancelled.contains(id)) {
        agenda_.check(words.size() == parts + 1, "a request has ended with: " + result);
        if (words.size() != parts + 1) return;
        agenda_.check(result == charges_.at(id).bill, "a result is not what was charged");
        for (std::size_t i = 0; i < parts; ++i) {
          agenda_.check(words[i].starts_with(to_string(id) + char('a' + i) + "/"), "a wrong part");
          due.insert({"e" + words[i], "s" + words[i]});
        }
      }
    }
    std::set<std::string> parts_counted;
    for (const std::string& word : counted) {
      const std::string part = word.substr(0, word.find('/'));
      agenda_.check(parts_counted.insert(part).second, "a part has counted twice: " + word);
      const auto id = parse_request_id(part.substr(1, part.size() - 2));
      agenda_.check(due.erase(word) > 0 || (id && cancelled.contains(*id)), "stray: " + word);
    }
    agenda_.check(due.empty(), "a trigger across requests has lost an object");
  }

  /// `total` replies, and nothing has a lasting effect.
  bool is_plain = false;

  static std::string text_of(const StoredObject& object) {
    const auto& block = object.payload().block();
    if (block && block->is_remote()) throw Error{"bytes on another node were to be read"};
    const std::string_view bytes = object.payload().bytes();
    return std::string{bytes.substr(0, bytes.find_last_not_of(' ') + 1)};
  }

 private:
  struct Charge {
    std::uint64_t serial = 0;
    std::string bill;
    std::vector<std::weak_ptr<std::shared_ptr<bool>>> running{};
  };

  Agenda& agenda_;
  std::shared_ptr<const Plan> names_ = shop_plan(1, false);
  std::map<RequestId, Charge> charges_;
};

}  // namespace sakia::impl::sim
