#include "buckets/journal/copy/restored_requests.hpp"

#include "buckets/journal/copy/cluster_records.hpp"
#include "buckets/journal/copy/content_sink.hpp"
#include "buckets/journal/keys.hpp"
#include "buckets/packing.hpp"
#include "core/salted_name.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace sakia::impl {
namespace {

/// An app, and the first IDs of some of its runs.
using RunPage = std::pair<std::string, std::vector<RequestId>>;
constexpr std::uint64_t run_page_format = 1;
constexpr std::size_t runs_in_page = 32'768;

}  // namespace

RestoredRequests RestoredRequests::read(DurableStore& store) {
  RestoredRequests all;
  store.scan(DurableStore::Space::pieces, keys::under(cluster_records::restored_requests),
             DurableStore::Order::rising, [&](std::string_view, std::string_view value) {
               RunPage page;
               if (Unpacker{{}}.unpack(value, run_page_format, page) != run_page_format) {
                 throw Error{"the list of restored requests is damaged, or needs a newer Sakia"};
               }
               for (const RequestId first : page.second) all.add(page.first, first);
               return true;
             });
  std::ranges::sort(all.runs_, {}, &Run::first);
  all.runs_.shrink_to_fit();
  return all;
}

void RestoredRequests::write(ContentSink& to) const {
  std::vector<std::vector<RequestId>> firsts(apps_.size());
  std::uint64_t pages = 0;
  const auto write_page = [&](std::size_t app) {
    if (firsts[app].empty()) return;
    const RunPage page{apps_[app], std::exchange(firsts[app], {})};
    to.put(DurableStore::Space::pieces, keys::with(cluster_records::restored_requests, ++pages),
           Packer{}.pack(run_page_format, page).bytes);
  };
  for (const Run& run : runs_) {
    firsts[run.app].push_back(run.first);
    if (firsts[run.app].size() == runs_in_page) write_page(run.app);
  }
  for (std::size_t app = 0; app < apps_.size(); ++app) write_page(app);
}

void RestoredRequests::add(const std::string& app, RequestId request) {
  if (apps_.empty() || apps_.back() != app) apps_.push_back(app);
  runs_.push_back({request, static_cast<std::uint32_t>(apps_.size() - 1)});
}

void RestoredRequests::seal(const std::map<std::string, std::uint32_t>& salts) {
  const auto has_its_tag = [&](const Run& run) {
    const std::string& app = apps_[run.app];
    return tag_of(run.first) == tag_of(salted_name(app, salts.contains(app) ? salts.at(app) : 0));
  };
  std::ranges::sort(runs_, {}, &Run::first);
  std::vector<Run> kept;
  for (auto run = runs_.begin(); run != runs_.end();) {
    const std::size_t start = kept.size();
    for (const auto origin = run->first.origin; run != runs_.end() && run->first.origin == origin;
         ++run) {
      if (kept.size() == start || apps_[kept.back().app] != apps_[run->app]) kept.push_back(*run);
    }
    if (kept.size() == start + 1 && has_its_tag(kept.back())) kept.pop_back();
  }
  kept.shrink_to_fit();
  runs_ = std::move(kept);
}

const std::string* RestoredRequests::app_of(RequestId request) const {
  const auto after = std::ranges::upper_bound(runs_, request, {}, &Run::first);
  if (after == runs_.begin() || std::prev(after)->first.origin != request.origin) return nullptr;
  return &apps_[std::prev(after)->app];
}

}  // namespace sakia::impl
