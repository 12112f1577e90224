#include "server/gateway/cluster_queries.hpp"

#include "core/text.hpp"
#include "core/units.hpp"
#include "server/api/json.hpp"
#include "server/gateway/retry_backoff.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <set>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::json;
using FromNode = Findings::FromNode;

/// For what a node answers from memory.
constexpr Duration quick_answer_time = 1s;
constexpr ClusterQuery::Pace pace_of_lists{RetryBackoff::limit, 100ms, RetryBackoff::limit};

HttpResponse json_response(const Json& json) {
  return typed_response(200, "application/json", json.dump() + "\n");
}

std::string trouble_of(const FromNode& answer) {
  if (answer.status == 0) return answer.text;
  const Json problem = Json::parse(answer.text, nullptr, false);
  const std::string plain = "it answered " + std::to_string(answer.status);
  return problem.is_object() ? problem.value("detail", plain) : plain;
}

std::string query_part(const char* key, const std::optional<std::string>& value) {
  return value ? "&" + std::string{key} + "=" + percent_encoded(*value) : "";
}

/// An app that is changing hands may be listed by two nodes.
void add_apps(std::map<std::string, Json>& all, Json& listed, const std::string& node) {
  for (Json& app : listed) {
    app["node"] = node;
    std::string name = app.at("name");
    all.try_emplace(std::move(name), std::move(app));
  }
}

Json values_of(std::map<std::string, Json>& by_name) {
  Json values = Json::array();
  for (auto& [name, value] : by_name) values.push_back(std::move(value));
  return values;
}

bool owns_any(const Member& node, const ClusterView& view) {
  return std::ranges::any_of(view.owners, [&](const auto& one) { return one.second.is(node); });
}

/// For a list that lacks `app`: nothing, unless that was the last round.
std::optional<HttpResponse> refuse_part(const Findings& findings, const std::string& app) {
  if (!findings.is_last) return std::nullopt;
  std::string detail = "the list would lack the app " + quote(app) + ", which no node has served " +
                       "for " + format_duration(RetryBackoff::limit);
  for (const FromNode& answer : findings.answers) {
    if (answer.status != 200) detail += "; " + quote(answer.node.name) + ": " + trouble_of(answer);
  }
  return problem(503, detail);
}

class StatusQuery final : public ClusterQuery {
 public:
  explicit StatusQuery(NodeReport own) : own_{std::move(own)} {}

  [[nodiscard]] Pace pace() const override { return {quick_answer_time, {}, {}}; }

  [[nodiscard]] std::optional<std::string> question_for(const Member& node,
                                                        const ClusterView&) const override {
    if (node.name == own_.facts.name) return std::nullopt;
    return "/v1/status";
  }

  std::optional<HttpResponse> conclude(const Findings& findings) override {
    Json all = Json::parse(to_response(own_).body);
    std::map<std::string, Json> apps;
    std::map<std::string, Json> nodes{{own_.facts.name, all["nodes"][0]}};
    add_apps(apps, all["apps"], own_.facts.name);
    for (const FromNode& answer : findings.answers) {
      const std::string& name = answer.node.name;
      if (answer.status != 200) {
        nodes[name] = silent_node(answer);
        continue;
      }
      Json status = Json::parse(answer.text);
      for (const char* group : {"store", "requests", "invocations"}) {
        for (const auto& [key, sum] : all[group].items()) {
          sum = sum.get<std::uint64_t>() + status.at(group).value(key, std::uint64_t{0});
        }
      }
      add_apps(apps, status.at("apps"), name);
      nodes[name] = std::move(status.at("nodes").at(0));
      nodes[name]["self"] = false;
    }
    all["apps"] = values_of(apps);
    all["nodes"] = values_of(nodes);
    return json_response(all);
  }

 private:
  static Json silent_node(const FromNode& answer) {
    const Member& node = answer.node;
    return {{"name", node.name},
            {"pid", node.pid},
            {"self", false},
            {"roles", roles_of(node)},
            {"draining", node.is_draining},
            {"position", Json::parse(to_json_text(node.position))},
            {"error", one_line(trouble_of(answer))},
            {"apps", Json::array()},
            {"store", nullptr},
            {"requests", nullptr},
            {"invocations", nullptr},
            {"cluster", nullptr}};
  }

  NodeReport own_;
};

class AppsQuery final : public ClusterQuery {
 public:
  [[nodiscard]] Pace pace() const override { return pace_of_lists; }

  [[nodiscard]] std::optional<std::string> question_for(const Member& node,
                                                        const ClusterView& view) const override {
    if (!owns_any(node, view)) return std::nullopt;
    return "/v1/apps";
  }

  std::optional<HttpResponse> conclude(const Findings& findings) override {
    std::map<std::string, Json> apps;
    for (const FromNode& answer : findings.answers) {
      if (answer.status != 200) continue;
      Json listed = Json::parse(answer.text);
      add_apps(apps, listed.at("apps"), answer.node.name);
    }
    for (const std::string& app : findings.apps) {
      if (!apps.contains(app)) return refuse_part(findings, app);
    }
    return json_response({{"apps", values_of(apps)}});
  }
};

class RequestsQuery final : public ClusterQuery {
 public:
  explicit RequestsQuery(RequestFilter filter) : filter_{std::move(filter)} {}

  [[nodiscard]] Pace pace() const override { return pace_of_lists; }

  [[nodiscard]] std::optional<std::string> question_for(const Member& node,
                                                        const ClusterView& view) const override {
    if (filter_.app) {
      const auto owner = view.owners.find(*filter_.app);
      if (owner == view.owners.end() || !owner->second.is(node)) return std::nullopt;
    } else if (!owns_any(node, view)) {
      return std::nullopt;
    }
    std::string target = "/node/requests?limit=" + std::to_string(filter_.limit);
    if (filter_.state) target += query_part("state", std::string{to_string(*filter_.state)});
    if (!filter_.before.empty()) target += query_part("before", filter_.before);
    return target + query_part("app", filter_.app);
  }

  std::optional<HttpResponse> conclude(const Findings& findings) override {
    Pages pages;
    for (const FromNode& answer : findings.answers) {
      if (answer.status == 400) return problem(400, trouble_of(answer));
      if (answer.status == 200) pages.add(Json::parse(answer.text));
    }
    for (const std::string& app : findings.apps) {
      const bool is_wanted = filter_.app.value_or(app) == app;
      if (is_wanted && !pages.apps.contains(app)) return refuse_part(findings, app);
    }
    return json_response(pages.first(filter_.limit));
  }

 private:
  struct Position {
    explicit Position(std::string text)
        : time{std::stoll(text)},
          id{parse_request_id(text.substr(text.find('.') + 1)).value()},
          cursor{std::move(text)} {}

    friend auto operator<=>(const Position&, const Position&) = default;

    long long time;
    RequestId id;
    std::string cursor;
  };

  struct Pages {
    void add(Json answer) {
      for (const Json& app : answer.at("apps")) apps.insert(app.get<std::string>());
      Json& page = answer.at("page");
      std::size_t index = 0;
      for (Json& request : page.at("requests")) {
        requests.try_emplace(Position{answer.at("cursors").at(index++)}, std::move(request));
      }
      if (page.at("next").is_null()) return;
      Position next{page["next"]};
      if (!floor || next > *floor) floor = std::move(next);
    }

    Json first(std::size_t limit) {
      Json listed = Json::array();
      Json next = floor ? Json(floor->cursor) : Json{};
      const Position* last = nullptr;
      for (auto& [position, request] : requests) {
        if (floor && position < *floor) break;
        if (listed.size() == limit) {
          next = last->cursor;
          break;
        }
        listed.push_back(std::move(request));
        last = &position;
      }
      return {{"requests", std::move(listed)}, {"next", std::move(next)}};
    }

    std::set<std::string> apps;
    std::map<Position, Json, std::greater<>> requests;
    std::optional<Position> floor;  ///< Below it, some node has requests that it has not listed.
  };

  RequestFilter filter_;
};

class LogsQuery final : public ClusterQuery {
 public:
  LogsQuery(LogQuery query, std::optional<LogCursor> after, Duration wait)
      : query_{std::move(query)},
        wants_last_lines_{!after},
        cursor_{std::move(after).value_or(LogCursor{})},
        wait_{wait} {}

  [[nodiscard]] Pace pace() const override { return {quick_answer_time, 100ms, wait_}; }

  [[nodiscard]] std::optional<std::string> question_for(const Member& node,
                                                        const ClusterView&) const override {
    std::string target = "/node/logs?limit=" + std::to_string(query_.limit);
    target += query_part("app", query_.app);
    if (query_.request) target += query_part("request", to_string(*query_.request));
    if (wants_last_lines_) return target;
    const auto known = cursor_.places.find(node.name);
    const auto place = known != cursor_.places.end() ? known->second : LogCursor::Place{};
    return target + "&run=" + std::to_string(place.run) + "&after=" + std::to_string(place.number);
  }

  std::optional<HttpResponse> conclude(const Findings& findings) override {
    std::vector<Line> lines;
    std::uint64_t dropped = 0;
    Json silent = Json::array();
    for (const FromNode& answer : findings.answers) {
      if (answer.status == 200) {
        dropped += add(Json::parse(answer.text), answer.node.name, lines);
      } else {
        silent.push_back(answer.node.name);
      }
    }
    forget_absent(findings);
    Json listed = choose(std::move(lines));
    wants_last_lines_ = false;
    if (listed.empty() && dropped == 0 && !findings.is_last) return std::nullopt;
    return json_response({{"lines", std::move(listed)},
                          {"next", cursor_.text()},
                          {"dropped", dropped},
                          {"silent_nodes", std::move(silent)}});
  }

 private:
  struct Line {
    std::string order;  ///< Its time, or a later one of a line before it on its node.
    Json json;
  };

  /// A node that comes back is read on from where it was, unless more than so many are away.
  static constexpr std::size_t most_absent = 32;

  /// Returns how many lines the node no longer has.
  std::uint64_t add(Json answer, const std::string& node, std::vector<Line>& lines) {
    Json& page = answer.at("page");
    cursor_.places[node] = {answer.at("run"), page.at("next")};
    std::string order;
    for (Json& line : page.at("lines")) {
      order = std::max(order, line.at("time").get<std::string>());
      line["node"] = node;
      lines.push_back({order, std::move(line)});
    }
    return page.at("dropped");
  }

  /// The last lines, or else the first, in which case the others come with the next page.
  Json choose(std::vector<Line> lines) {
    std::ranges::stable_sort(lines, {}, &Line::order);
    const std::size_t count = std::min(lines.size(), query_.limit);
    const std::size_t first = wants_last_lines_ ? lines.size() - count : 0;
    Json listed = Json::array();
    for (std::size_t i = first; i < first + count; ++i) listed.push_back(std::move(lines[i].json));
    for (std::size_t i = first + count; i < lines.size(); ++i) {
      const Json& line = lines[i].json;
      std::uint64_t& number = cursor_.places[line.at("node")].number;
      number = std::min(number, line.at("number").get<std::uint64_t>() - 1);
    }
    return listed;
  }

  void forget_absent(const Findings& findings) {
    if (cursor_.places.size() <= findings.answers.size() + most_absent) return;
    std::set<std::string_view> present;
    for (const FromNode& answer : findings.answers) present.insert(answer.node.name);
    std::erase_if(cursor_.places, [&](const auto& one) { return !present.contains(one.first); });
  }

  LogQuery query_;
  bool wants_last_lines_;
  LogCursor cursor_;
  Duration wait_;
};

}  // namespace

std::unique_ptr<ClusterQuery> query_status(NodeReport own) {
  return std::make_unique<StatusQuery>(std::move(own));
}

std::unique_ptr<ClusterQuery> query_apps() { return std::make_unique<AppsQuery>(); }

std::unique_ptr<ClusterQuery> query_requests(RequestFilter filter) {
  return std::make_unique<RequestsQuery>(std::move(filter));
}

std::unique_ptr<ClusterQuery> query_logs(LogQuery query, std::optional<LogCursor> after,
                                         Duration wait) {
  return std::make_unique<LogsQuery>(std::move(query), std::move(after), wait);
}

std::vector<std::string> roles_of(const Member& node) {
  std::vector<std::string> roles;
  if (node.is_gateway) roles.emplace_back("gateway");
  if (node.is_coordinator) roles.emplace_back("coordinator");
  if (node.is_worker) roles.emplace_back("worker");
  return roles;
}

}  // namespace sakia::impl
