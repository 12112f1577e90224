// The simulated app with collections, and the rules that its results must keep.
//
// `add` appends its request's ID to the one key of a strong collection, and `confirm` then looks
// for it there. `look` only reads it. Both reply with the list, so each reply has a place in the
// order of writes. `note` writes a key of its own to an eventual collection, and puts or erases a
// shared one.
//
// `take` scans the seats in the strong collection, and adds the next one with a lease that expires.
// Two that missed each other's key would take the same number. `peek` scans both, and replies with
// a sign for each seat: whether its lease is still there.
#pragma once

#include <sakia/object.hpp>
#include "actors/attempts.hpp"
#include "buckets/store/store.hpp"
#include "tests/simulation/agenda.hpp"
#include "triggers/registry.hpp"

#include <set>
#include <sstream>

namespace sakia::impl::sim {

inline std::shared_ptr<const Plan> bank_plan() {
  AppSpec spec{.name = "shop", .entry = "look"};
  spec.collections = {{"list", true}, {"notes", false}};
  spec.functions = {{.name = "add", .sends = {"added"}, .writes = {"list"}},
                    {.name = "confirm", .reads = {"list"}},
                    {.name = "look", .reads = {"list"}},
                    {.name = "note", .writes = {"notes"}},
                    {.name = "take", .writes = {"list"}},
                    {.name = "peek", .reads = {"list"}}};
  for (FunctionSpec& function : spec.functions) function.attempts = 20;
  spec.triggers = {{"added", "immediate", "confirm"}};
  return std::make_shared<const Plan>(make_plan(std::move(spec), TriggerRegistry{}));
}

using StoredRows = std::map<std::string, std::map<std::string, Row>>;

class Bank {
 public:
  explicit Bank(Agenda& agenda) : agenda_{agenda} {}

  Commit run(const Plan& plan, const Assignment& assignment, AppStore& store) {
    const std::string& name = plan.functions[assignment.invocation->function].spec.name;
    const std::string id = to_string(assignment.invocation->request->id) + " ";
    const auto text = [](std::string bytes) {
      return std::make_shared<const std::string>(std::move(bytes));
    };
    Commit commit{.read_write_set = std::make_shared<ReadWriteSet>()};
    auto& writes = commit.read_write_set->writes;
    if (name == "note") {
      writes.push_back({1, {id, text(id)}});
      writes.push_back(
          {1, {std::to_string(agenda_.below(3)), agenda_.one_in(3) ? nullptr : text(id)}});
      writes.push_back({1, {"brief " + id, text(id)}, 1ms + agenda_.up_to(1s)});
      return commit;
    }
    if (assignment.invocation->request->remote_task != 0 && (name == "add" || name == "take"))
      ++agenda_.seen["writers on other nodes"];
    if (name == "take" || name == "peek") {
      std::string signs = look_at_seats(*assignment.views, *commit.read_write_set);
      if (name == "take") {
        const std::string number = ordinal(signs.size());
        writes.push_back({0, {"seat/" + id, text(number)}});
        writes.push_back({0, {"lease/" + number, text("")}, 1ms + agenda_.up_to(300ms)});
        signs += '+';
      }
      commit.calls.emplace_back(Commit::Reply{store.make_object({}, store.copy(signs + "."))});
      return commit;
    }
    const std::string list{assignment.views->tables.at(0).find("all").value_or("")};
    if (assignment.views->notes_reads) commit.read_write_set->reads.push_back({"all"});
    if (name == "add") {
      writes.push_back({0, {"all", text(list + id)}});
      commit.calls.emplace_back(Commit::Send{0, store.make_object({}, {})});
    } else {
      commit.calls.emplace_back(Commit::Reply{store.make_object({}, store.copy(list + "."))});
      if (assignment.views->notes_reads) ++agenda_.seen["reads beside a prepared write"];
    }
    return commit;
  }

  void begin(RequestId id, std::string entry) {
    calls_[id] = {std::move(entry), longest_.size(), seats_};
  }

  /// Its caller knows from now on.
  void end(RequestId id, std::string reply) {
    const Call& call = calls_.at(id);
    if (call.entry == "note") return void(noted_.insert(to_string(id) + " "));
    reply.pop_back();
    if (call.entry == "take" || call.entry == "peek") return end_with_seats(call, reply);
    agenda_.check(reply.size() >= call.least_size, "a read is stale");
    agenda_.check(reply.starts_with(longest_) || longest_.starts_with(reply),
                  "two replies disagree on the order of writes");
    const std::size_t own = reply.find(to_string(id) + " ");
    agenda_.check(call.entry != "add" || (own != std::string::npos && own >= call.least_size),
                  "a write is lost, or comes before one that had ended");
    if (reply.size() > longest_.size()) longest_ = reply;
  }

  void audit(StoredRows stored) const {
    const Row& row = stored["list"]["all"];
    const std::string list = row.value ? *row.value : "";
    agenda_.check(list.starts_with(longest_), "a write that was read is not stored");
    std::set<std::string> ids;
    std::istringstream words{list};
    for (std::string id; words >> id;) agenda_.check(ids.insert(id).second, "a write counts twice");
    std::set<std::string> numbers;
    for (const auto& [key, seat] : stored["list"]) {
      if (key.starts_with("seat/"))
        agenda_.check(numbers.insert(*seat.value).second, "a scan has missed a new key");
    }
    agenda_.check(numbers.size() >= seats_.size(), "a seat that was read is not stored");
    for (const std::string& key : noted_) {
      agenda_.check(stored["notes"].contains(key), "an acknowledged eventual write is lost");
    }
  }

 private:
  struct Call {
    std::string entry;
    std::size_t least_size = 0;
    std::string seats;  ///< As callers knew them at its start.
  };

  /// As an executor would. A `-` is a seat whose lease is gone, and a `+` any other.
  std::string look_at_seats(const Views& views, ReadWriteSet& did) {
    const RowTable& table = views.tables.at(0);
    const layout::Reader reader{table.arena().segment->mapping().data(), table.root(),
                                views.strong_time};
    if (views.strong_time != layout::always) ++agenda_.seen["reads beside an expired row"];
    const auto scan = [&](std::string_view prefix) {
      std::set<std::string_view> rests;
      reader.scan(prefix, [&](layout::Found row) {
        return row.key.starts_with(prefix) && rests.insert(row.key.substr(prefix.size())).second;
      });
      if (views.notes_reads) did.scans.push_back({KeyRange::with_prefix(prefix)});
      return rests;
    };
    const auto leases = scan("lease/");
    std::string signs(scan("seat/").size(), '-');
    for (std::size_t seat = 0; seat < signs.size(); ++seat) {
      if (leases.contains(ordinal(seat))) signs[seat] = '+';
    }
    return signs;
  }

  void end_with_seats(const Call& call, const std::string& signs) {
    agenda_.check(signs.size() >= call.seats.size() + (call.entry == "take" ? 1 : 0),
                  "a read is stale");
    seats_.resize(std::max(seats_.size(), signs.size()), '+');
    for (std::size_t seat = 0; seat < signs.size(); ++seat) {
      const bool was_gone = seat < call.seats.size() && call.seats[seat] == '-';
      agenda_.check(!was_gone || signs[seat] == '-', "a read is stale");
      if (signs[seat] == '-') seats_[seat] = '-';
    }
  }

  Agenda& agenda_;
  std::map<RequestId, Call> calls_;
  std::string longest_;  ///< Of the lists that callers have got.
  std::string seats_;    ///< The signs of all their replies together.
  std::set<std::string> noted_;
};

}  // namespace sakia::impl::sim
