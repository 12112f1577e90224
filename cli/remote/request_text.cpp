#include "cli/remote/request_text.hpp"

#include "cli/remote/layout.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

namespace sakia::impl::remote {
namespace {

Time now() { return std::chrono::system_clock::now(); }

Time start_of(const Json& request) { return request["created_at"].time().value_or(Time{}); }

/// Unfinished invocations of one function that are in the same state.
struct InvocationGroup {
  std::uint64_t size = 0;
  std::uint64_t attempts = 0;  ///< The most that one has begun.
  Json time;                   ///< The earliest.
};

using InvocationGroups = std::map<std::pair<std::string, std::string>, InvocationGroup>;

InvocationGroups groups_in(const Json& request) {
  InvocationGroups groups;
  for (const Json& one : request["invocations"].items()) {
    InvocationGroup& group = groups[{one["function"].text(), one["state"].text()}];
    ++group.size;
    group.attempts = std::max(group.attempts, one["attempts"].count());
    if (!group.time || (one["time"] && one["time"].time() < group.time.time())) {
      group.time = one["time"];
    }
  }
  return groups;
}

/// A state's name as words.
std::string spaced(std::string state) {
  std::ranges::replace(state, '_', ' ');
  return state;
}

std::string doing(const std::string& state, const InvocationGroup& group) {
  const std::string attempt = "attempt " + std::to_string(group.attempts);
  if (state == "running") {
    return "running " + attempt + (group.time ? ", begun " + from_now(group.time) : "");
  }
  if (state == "backing_off") {
    return "backing off after " + attempt + "; the next is due " + from_now(group.time);
  }
  if (state == "storing") return "waiting until its inputs are on disk";
  if (state == "waiting_for_group") return "waiting for its group, behind earlier invocations";
  if (state == "waiting_for_rate") return "waiting for its rate";
  if (state == "paused") return "paused with its app or trigger; \"sakia resume\" lets it start";
  return state == "queued" ? "queued for an executor" : state;
}

std::string facts(const Json& request) {
  Table table;
  table.add({"app", request["app"].text() + ", version " + request["version"].text()});
  const std::string kind = request["kind"].text();
  const bool is_of_source = kind == "batch" || kind == "record";
  table.add({kind == "put"      ? "bucket"
             : is_of_source     ? "source"
             : kind == "firing" ? "trigger"
                                : "entry",
             request["entry"].text()});
  if (request["parent"]) table.add({"parent", request["parent"].text()});
  table.add({"started",
             request["created_at"].text() + (request["durable"].flag() ? "" : ", not durable")});
  if (!request["ended_at"] && request["deadline"])
    table.add({"deadline", from_now(request["deadline"])});
  if (request["expires_at"]) table.add({"expires", from_now(request["expires_at"])});
  if (request["ended_at"] && !request["expires_at"]) {
    const std::string what =
        is_of_source ? "records" : counted(request["late_objects"].count(), "late object");
    table.add({"kept", "until it is retried or cancelled, for its " + what});
  }
  if (request["retries"].count() > 0) table.add({"retries", number(request["retries"])});
  if (request["result_size"]) table.add({"result", format_size(request["result_size"].count())});
  for (const auto& [name, value] : request["params"].members()) {
    table.add({"param", name + "=" + gist(value.text())});
  }
  return table.text("  ");
}

std::string unfinished(const Json& request) {
  const std::uint64_t all = request["unfinished"].count();
  if (all == 0) return "";
  Table table;
  std::uint64_t listed = 0;
  for (const auto& [key, group] : groups_in(request)) {
    const std::string size = group.size == 1 ? "" : " x" + std::to_string(group.size);
    table.add({key.first + size, doing(key.second, group)});
    listed += group.size;
  }
  return "\nUnfinished: " + counted(all, "invocation") + "\n" + table.text("  ") +
         (listed < all ? "  and " + std::to_string(all - listed) + " more\n" : "");
}

std::string waiter(const Json& wait) {
  const std::string trigger = wait["trigger"].text();
  if (trigger.empty() && wait["bucket"].text().empty()) return "request";
  return trigger.empty() ? "bucket " + wait["bucket"].text() : "trigger " + trigger;
}

std::string waits(const Json& request) {
  if (request["waits"].items().empty()) return "";
  Table table;
  std::string advice;
  for (const Json& wait : request["waits"].items()) {
    std::string text = wait["text"].text();
    if (wait["held"].count() > 0) text += "; holds " + counted(wait["held"].count(), "object");
    if (wait["until"]) text += "; due " + from_now(wait["until"]);
    table.add({waiter(wait), text});
    if (!wait["external"].flag() || !advice.empty()) continue;
    advice = indented("To supply it: sakia put " + quote(wait["bucket"].text()) + " --request " +
                          request["id"].text() + " --text TEXT [--key KEY]",
                      "  ");
  }
  return "\nWaiting\n" + table.text("  ") + advice;
}

std::string omitted(const Json& request) {
  const std::uint64_t count = request["attempts_omitted"].count();
  return count == 0 ? ""
                    : "The server has kept no record of " + counted(count, "more attempt") + ".\n";
}

Duration between(Time start, const Json& end) {
  return std::max(end.time().value_or(now()) - start, Duration{});
}

/// Such as "; 3 on a, 1 on b". Empty outside a cluster.
std::string by_node(const std::vector<Json>& attempts) {
  std::map<std::string, std::size_t> counts;
  for (const Json& attempt : attempts) {
    if (attempt["node"]) ++counts[attempt["node"].text()];
  }
  std::string text;
  for (const auto& [node, count] : counts) {
    text += (text.empty() ? "; " : ", ") + std::to_string(count) + " on " + one_line(node);
  }
  return text;
}

std::string attempts(const Json& request) {
  const std::vector<Json> all = request["attempts"].items();
  if (all.empty()) return "";
  std::string failures;
  std::string former;
  std::size_t failed = 0;
  for (const Json& attempt : all) {
    std::string error = attempt["error"].text();
    if (error.empty()) continue;
    ++failed;
    const Time start = attempt["started_at"].time().value_or(Time{});
    failures += "  " + one_line(attempt["function"].text()) + ", attempt " +
                number(attempt["attempt"]) + one_line(place_of(attempt)) + ", " +
                from_now(attempt["started_at"]) + ", failed after " +
                roughly(between(start, attempt["ended_at"])) + ":\n";
    const bool is_repeat = error == former && error.find('\n') != std::string::npos;
    failures += indented(is_repeat ? gist(error) + " (as above)" : error, "    ");
    former = std::move(error);
  }
  return "\nAttempts: " + std::to_string(all.size() - failed) + " returned, " +
         std::to_string(failed) + " failed" + by_node(all) + "\n" + failures + omitted(request);
}

constexpr std::size_t deepest_indent = 16;

/// A line for each descendant. Empty if there are none.
std::string text_of_tree(const std::vector<TreeMember>& tree) {
  const TreeMember& root = tree.front();
  if (tree.size() == 1 && root.unlisted == 0) return "";
  Table table;
  for (const auto& [request, depth, unlisted] : tree) {
    if (depth == 0) continue;
    const std::string indent(2 * std::min(depth - 1, deepest_indent), ' ');
    const bool is_kept = static_cast<bool>(request["state"]);
    table.add({indent + request["app"].text() + "/" + request["entry"].text(), request["id"].text(),
               is_kept ? state_of(request) : "no longer kept",
               is_kept ? roughly(age_of(request)) : "",
               unlisted > 0 ? "with " + counted(unlisted, "more child request")
                            : gist(request["error"].text())});
  }
  return "\nChild requests\n" + table.text("  ") +
         (root.unlisted > 0 ? "  and " + std::to_string(root.unlisted) + " more\n" : "");
}

std::string headline(const Json& request) {
  const bool runs = state_of(request) == "running";
  return one_line("Request " + request["id"].text() +
                  (runs ? " has been running for " : " " + state_of(request) + " after ") +
                  roughly(age_of(request))) +
         "\n";
}

std::string bar(Duration start, Duration length, Duration whole, char mark) {
  constexpr std::size_t width = 40;
  const auto column = [&](Duration time) {
    return std::min(static_cast<std::size_t>(1.0 * width * time / whole), width - 1);
  };
  std::string cells(width, ' ');
  for (std::size_t at = column(start); at <= column(start + length); ++at) cells[at] = mark;
  return "|" + cells + "|";
}

}  // namespace

std::string state_of(const Json& request) {
  return request["timed_out"].flag() ? "timed out" : request["state"].text();
}

std::string place_of(const Json& attempt) {
  return attempt["node"] ? " on " + attempt["node"].text() : "";
}

Duration age_of(const Json& request) { return between(start_of(request), request["ended_at"]); }

std::string description_of(const Json& request, const std::vector<TreeMember>& tree) {
  const std::string error = request["error"].text();
  std::string text = headline(request) + facts(request);
  if (!error.empty()) text += "\nCause\n" + indented(error, "  ");
  text += unfinished(request) + waits(request) + attempts(request) + text_of_tree(tree);
  if (const std::string table = table_of_watermarks(std::vector{request}, "app"); !table.empty()) {
    text += "\n" + table;
  }
  if (request["retryable"].flag()) {
    text += "\nTo go on with it: sakia retry " + one_line(request["id"].text()) + "\n";
  }
  return text;
}

std::string progress_of(const Json& request) {
  std::string text = request["id"].text();
  const char* separator = ": ";
  for (const auto& [key, group] : groups_in(request)) {
    text += std::exchange(separator, ", ") + std::to_string(group.size) + " " + key.first + " " +
            spaced(key.second);
  }
  for (const Json& wait : request["waits"].items()) {
    text += std::exchange(separator, ", ") + waiter(wait) + " " + wait["text"].text();
  }
  return one_line(text);
}

std::string timeline_of(const std::vector<TreeMember>& tree) {
  const Json& root = tree.front().request;
  const Time origin = start_of(root);
  Duration whole{1};
  for (const TreeMember& member : tree) {
    if (member.request["state"])
      whole = std::max(whole, between(origin, member.request["ended_at"]));
  }
  std::string indent;
  Table table{{"START", "TIME", "FUNCTION", "ATTEMPT"}};
  const auto add = [&](const Json& one, const Json& start, const Json& attempt, char mark,
                       const std::string& note) {
    const Duration offset = between(origin, start);
    const Duration length = between(origin + offset, one["ended_at"]);
    table.add({"+" + roughly(offset), roughly(length), indent + one["function"].text(),
               number(attempt) + place_of(one), bar(offset, length, whole, mark), note});
  };
  std::uint64_t left_out = 0;
  for (const auto& [request, depth, unlisted] : tree) {
    left_out += unlisted;
    indent.assign(2 * std::min(depth, deepest_indent), ' ');
    std::string child = depth == 0 ? "" : "child " + request["id"].text();
    for (const Json& one : request["attempts"].items()) {
      const std::string error = one["error"].text();
      std::string note = std::exchange(child, {});
      note += (note.empty() || error.empty() ? "" : ": ") + gist(error);
      add(one, one["started_at"], one["attempt"], error.empty() ? '#' : 'x', note);
    }
    for (const Json& one : request["invocations"].items()) {
      if (one["state"].text() == "running") add(one, one["time"], one["attempts"], '>', "running");
    }
  }
  return headline(root) + table.text() + omitted(root) +
         (left_out == 0 ? "" : "Not shown: " + counted(left_out, "child request") + ".\n");
}

}  // namespace sakia::impl::remote
