// A small request goes ingest > lookup > its window. A large one is cut into chunks, which go
// filter > lookup side by side, and meet in merge. Either way all its counts reach the windows in
// one commit and in order of time, so nothing in a request makes another part of it late.
#include <sakia/function.hpp>
#include <sakia/lines.hpp>

#include "json.hpp"
#include "tally.hpp"

#include <cstdlib>
#include <iterator>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace adstream {
namespace {

constexpr std::size_t chunk_size = 2 << 20;

// Set before the executors are forked, and shared by them.
std::int64_t window_ms = 0;
std::map<std::string, std::vector<std::string>> campaigns;
std::vector<std::string> campaign_ids;  ///< As JSON.
std::unordered_map<std::string_view, std::uint32_t> campaign_of;

/// A chunk's key gives its place in the request; a whole request has none.
void send_views(sakia::Context& ctx, std::span<const sakia::Object> texts, std::string_view key) {
  Views found;
  for (const sakia::Object& text : texts) read_events(text.text(), found);
  if (!found.views.empty() || !found.rejects.empty()) ctx.send_value("views", found, {.key = key});
}

/// `tally` is combined.
void publish(sakia::Context& ctx, const Tally& tally) {
  std::vector<Count> window;
  for (auto next = tally.counts.begin(); next != tally.counts.end(); window.clear()) {
    const std::int64_t start = next->window_start;
    while (next != tally.counts.end() && next->window_start == start) window.push_back(*next++);
    const std::int64_t latest = std::ranges::max(window, {}, &Count::latest).latest;
    ctx.send_value("counts", window, {.event_time = latest});
  }
  if (!tally.rejects.empty()) ctx.send_value("rejects", tally.rejects);
}

std::vector<Count> counts_in(const sakia::Context& ctx) {
  std::vector<Count> all;
  for (const sakia::Object& input : ctx.inputs()) {
    const auto counts = input.as<std::vector<Count>>();
    all.insert(all.end(), counts.begin(), counts.end());
  }
  return all;
}

void reply_lines(sakia::Context& ctx, std::vector<Count> counts, std::int64_t length,
                 const std::string& field) {
  combine(counts);
  std::string lines;
  for (const Count& count : counts) {
    lines += R"({"window_start":)" + std::to_string(count.window_start) + R"(,"window_end":)" +
             std::to_string(count.window_start + length) + R"(,"campaign_id":)" +
             campaign_ids[count.campaign] + ",\"" + field + "\":" + std::to_string(count.views) +
             "}\n";
  }
  ctx.reply(lines);
}

}  // namespace

SAKIA_INIT() {
  const char* setting = std::getenv("WINDOW_MS");
  window_ms = setting == nullptr ? 0 : std::atoll(setting);
  if (window_ms <= 0) throw sakia::Fatal{"WINDOW_MS in [env] must be the window in milliseconds"};
  campaigns = read_campaigns("campaigns.json");
  for (const auto& [campaign, ads] : campaigns) {
    for (const std::string& ad : ads) {
      if (campaign_of.emplace(ad, campaign_ids.size()).second) continue;
      throw sakia::Fatal{"campaigns.json has the ad " + to_json(ad) + " twice"};
    }
    campaign_ids.push_back(to_json(campaign));
  }
}

SAKIA_FUNCTION(ingest, ctx) {
  std::vector<sakia::Object> texts;
  for (const sakia::Object& input : ctx.inputs()) {
    if (input.text().starts_with(R"({")")) {  // As nearly every line of a stream does.
      texts.push_back(input);
    } else {
      std::ranges::copy(ctx.read_text(input), std::back_inserter(texts));
    }
  }
  std::size_t size = 0;
  for (const sakia::Object& text : texts) size += text.size();
  if (size <= chunk_size) return send_views(ctx, texts, "");

  std::uint64_t chunks = 0;
  for (const sakia::Object& input : texts) {
    for (std::size_t start = 0, end = 0; start < input.size(); start = end) {
      end = sakia::after_line(input.text(), start + chunk_size);
      ctx.send("chunks", input.slice(start, end - start), {.key = sakia::ordinal(chunks++)});
    }
  }
}

SAKIA_FUNCTION(filter, ctx) { send_views(ctx, ctx.inputs(), ctx.input().key()); }

SAKIA_FUNCTION(lookup, ctx) {
  const auto found = ctx.input().as<Views>();
  Tally tally{{}, found.rejects};
  tally.counts.reserve(found.views.size());
  std::string_view ads = found.ads;
  for (const auto [time, ad_size] : found.views) {
    const std::string_view ad = ads.substr(0, ad_size);
    ads.remove_prefix(ad_size);
    if (const auto known = campaign_of.find(ad); known != campaign_of.end()) {
      tally.counts.push_back({time - time % window_ms, known->second, 1, time});
    } else if (tally.rejects.ads.count++ == 0) {
      tally.rejects.ads.first = sample(ad);
      tally.rejects.ads.cause = "it is not in the app's campaigns.json";
    }
  }
  combine(tally.counts);
  if (ctx.input().key().empty()) return publish(ctx, tally);
  ctx.send_value("parts", tally, {.key = ctx.input().key()});
}

SAKIA_FUNCTION(merge, ctx) {
  Tally all;
  for (const sakia::Object& input : ctx.inputs()) {
    const auto part = input.as<Tally>();
    all.counts.insert(all.counts.end(), part.counts.begin(), part.counts.end());
    all.rejects.add(part.rejects);
  }
  combine(all.counts);
  publish(ctx, all);
}

SAKIA_FUNCTION(report, ctx) {
  const std::int64_t start = std::stoll(std::string{ctx.param("window_start").value()});
  const std::int64_t length = std::stoll(std::string{ctx.param("window_end").value()}) - start;
  if (start % window_ms != 0 || length % window_ms != 0) {
    throw sakia::Fatal{"WINDOW_MS in [env] must divide the trigger's window, and its slide"};
  }
  std::vector<Count> counts = counts_in(ctx);
  for (Count& count : counts) count.window_start = start;
  reply_lines(ctx, std::move(counts), length, "views");
}

SAKIA_FUNCTION(report_late, ctx) { reply_lines(ctx, counts_in(ctx), window_ms, "late_views"); }

SAKIA_FUNCTION(report_rejects, ctx) {
  Rejects all;
  for (const sakia::Object& input : ctx.inputs()) all.add(input.as<Rejects>());
  const auto reply = [&](const std::string& sort, const Reject& reject) {
    if (reject.count == 0) return;
    const std::string cause = reject.cause.empty() ? "" : R"(,"cause":)" + to_json(reject.cause);
    ctx.reply("{" + to_json(sort) + ":" + std::to_string(reject.count) + R"(,"first":)" +
              to_json(reject.first) + cause + "}\n");
  };
  reply("malformed_lines", all.lines);
  reply("views_of_unknown_ads", all.ads);
  reply("events_of_unknown_types", all.types);
}

}  // namespace adstream
