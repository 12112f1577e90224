// Counts the views of each campaign in each window, and reports what it cannot count.
#include <sakia/export.hpp>
#include <sakia/stream.hpp>

#include "json.hpp"

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace adstream {
namespace {

using namespace std::chrono_literals;

// Set before the executors are forked, and shared by them.
std::map<std::string, std::vector<std::string>> campaigns;
std::unordered_map<std::string_view, std::string_view> campaign_of;

/// A line, once its ad has been looked up. It is a view, or wrong, or neither.
struct Line {
  std::optional<std::string_view> campaign{};  ///< Of a view.
  std::int64_t time = 0;
  std::string_view report{};  ///< What the output calls lines that are wrong in this way.
  std::string_view wrong{};   ///< The part that is.
  std::string_view cause{};
};

Line look_up(std::string_view text) {
  const Event event = read_event(text);
  if (event.fault != nullptr) return {{}, 0, "malformed_lines", text, event.fault};
  if (event.type == "click" || event.type == "purchase") return {};
  if (event.type != "view") return {{}, 0, "events_of_unknown_types", event.type};
  if (const auto known = campaign_of.find(event.ad); known != campaign_of.end()) {
    return {known->second, event.time};
  }
  return {{}, 0, "views_of_unknown_ads", event.ad, "it is not in the app's campaigns.json"};
}

using Views = sakia::Windowed<std::string, std::int64_t>;

std::string format_views(const Views& views, const std::string& field) {
  return R"({"window_start":)" + std::to_string(views.start) + R"(,"window_end":)" +
         std::to_string(views.end) + R"(,"campaign_id":)" + to_json(views.key) + ",\"" + field +
         "\":" + std::to_string(views.value) + "}";
}

/// Counts wrong lines, and shows one.
struct Wrong {
  void add(const Line& line) {
    if (count++ > 0) return;
    first = sample(line.wrong);
    cause = line.cause;
  }
  void merge(const Wrong& later) { count += later.count; }

  std::int64_t count = 0;
  std::string first;
  std::string cause;
};

std::string format_wrong(const sakia::Windowed<std::string, Wrong>& report) {
  const auto& [count, first, cause] = report.value;
  return "{" + to_json(report.key) + ":" + std::to_string(count) + R"(,"first":)" + to_json(first) +
         (cause.empty() ? "" : R"(,"cause":)" + to_json(cause)) + "}";
}

sakia::Pipeline pipeline() {
  const Window window = read_window("window.json");
  sakia::Settings more;
  if (window.idle) more.values["idle"] = sakia::Duration{*window.idle};

  // There are few campaigns, so one group has them all, and a window's lines come together.
  sakia::Pipeline job{"adstream", {.groups = 1, .rerun = 100ms}};
  const auto lines = job.lines().map(look_up);
  const auto views = lines.filter(&Line::campaign)
                         .event_time(&Line::time, window.lateness, more)
                         .key_by([](const Line& view) { return view.campaign.value_or(""); })
                         .sliding(window.length, window.slide)
                         .aggregate<sakia::Count>()
                         .named("views");
  views.map([](const Views& count) { return format_views(count, "views"); }).reply();
  views.late().map([](const Views& count) { return format_views(count, "late_views"); }).reply();

  lines.filter([](const Line& line) { return !line.report.empty(); })
      .arrival_time()
      .key_by(&Line::report)
      .tumbling(1s)
      .aggregate<Wrong>()
      .named("wrong_lines")
      .map(format_wrong)
      .reply();
  return job;
}

}  // namespace

SAKIA_INIT() {
  campaigns = read_campaigns("campaigns.json");
  for (const auto& [campaign, ads] : campaigns) {
    for (const std::string& ad : ads) {
      if (campaign_of.emplace(ad, campaign).second) continue;
      throw sakia::Fatal{"campaigns.json has the ad " + to_json(ad) + " twice"};
    }
  }
}

}  // namespace adstream

SAKIA_WORKFLOW(adstream::pipeline());
