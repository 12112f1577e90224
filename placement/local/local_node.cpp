#include "placement/local/local_node.hpp"

#include <bit>
#include <utility>

namespace sakia::impl::placement {
namespace {

/// Of functions, over all admissions of an epoch. Later ones wait for its end.
constexpr std::size_t most_weighed = 2048;

NodeIndex pop(Trail& trail) {
  const NodeIndex last = trail.back();
  trail.pop_back();
  return last;
}

}  // namespace

LocalNode::LocalNode(const Catalog& catalog, Neighbourhood near, LocalSettings settings)
    : catalog_{&catalog}, settings_{settings}, view_{&catalog, std::move(near)} {
  if (!view_.is_root()) return;
  view_.offer.root_speed = view_.near.self.speed;
  for (CollectionIndex i = 0; i < catalog.collections.size(); ++i) {
    kept_.insert(i);
    if (catalog.collections[i].is_strong) view_.led.insert(i);
  }
  view_.held = kept_;
}

void LocalNode::start(Letters& out) const {
  if (view_.is_root()) make_offers(out);
}

NodeIndex LocalNode::on_call(FunctionIndex function, NodeIndex from, double running_s,
                             Letters& out) {
  if (from == view_.near.index) {
    own_calls_.try_emplace(function, lifetime_).first->second.count();
  }
  const NodeIndex next = view_.route(function, from, settings_.weighs_routes);
  if (view_.is_root() || from == view_.parent()) return next;
  // It thinks again only when the count has doubled.
  if (const std::uint64_t count = ++passed_[function]; std::has_single_bit(count)) {
    // A few calls may be chance; many tell the rate by themselves.
    const double seconds = running_s + (count < 16 ? lifetime_.seconds() : 0);
    admit(function, static_cast<double>(count) / std::max(seconds, 1.0), out);
  }
  return next;
}

void LocalNode::on_epoch_end(double epoch_s, Letters& out) {
  lifetime_.end_epoch(epoch_s);
  for (auto& [function, estimate] : own_calls_) estimate.end_epoch(epoch_s);
  std::erase_if(own_calls_, [](const auto& pair) { return pair.second.is_forgotten(); });
  passed_.clear();
  weighed_ = 0;
  owes_report_ = true;
  report_if_complete(out);
}

void LocalNode::on_message(NodeIndex from, Message message, Letters& out) {
  std::visit([&](auto& one) { receive(from, std::move(one), out); }, message);
}

void LocalNode::receive(NodeIndex from, const Summary& summary, Letters& out) {
  if (view_.is_root()) return;  // It never looks below for data.
  const double before_ms = view_.nearest_ms(summary.collection);
  view_.below[summary.collection][from] = summary.latency_ms;
  if (summary.latency_ms == endless) view_.below[summary.collection].erase(from);
  const double now_ms = view_.nearest_ms(summary.collection);
  if (now_ms != before_ms) out.push_back({view_.parent(), Summary{summary.collection, now_ms}});
}

void LocalNode::receive(NodeIndex from, Report report, Letters& out) {
  reports_[from] = std::move(report);
  reported_.insert(from);
  report_if_complete(out);
}

void LocalNode::receive(NodeIndex /*from*/, Offer offer, Letters& out) {
  view_.offer = std::move(offer);
  replan(out);
}

void LocalNode::receive(NodeIndex from, Want want, Letters& out) {
  if (view_.held.contains(want.collection)) {
    out.push_back({from, Data{want.collection, std::move(want.trail)}});
    return;
  }
  want.trail.push_back(from);
  out.push_back({view_.toward(want.collection, from), std::move(want)});
}

void LocalNode::receive(NodeIndex from, Data data, Letters& out) {
  const CollectionIndex collection = data.collection;
  const bool is_evicted = data.trail.empty() && from != view_.parent();
  if (is_evicted && view_.near.self.fits(kept_mb() + catalog_->collections[collection].size_mb)) {
    kept_.insert(collection);
  }
  if (kept_.contains(collection) && !view_.held.contains(collection)) {
    set_held(collection, true, out);
    claim_ready(out);
  }
  if (data.trail.empty()) return;
  const NodeIndex next = pop(data.trail);
  out.push_back({next, std::move(data)});
}

void LocalNode::receive(NodeIndex from, Claim claim, Letters& out) {
  const CollectionIndex collection = claim.collection;
  if (view_.led.erase(collection) > 0) {
    view_.leader_below[collection] = from;
    out.push_back({from, Lead{collection, std::move(claim.trail)}});
  } else if (!view_.is_root() && !view_.leader_below.contains(collection)) {
    claim.trail.push_back(from);
    out.push_back({view_.parent(), std::move(claim)});
  }
}

void LocalNode::receive(NodeIndex /*from*/, Lead lead, Letters& out) {
  const CollectionIndex collection = lead.collection;
  view_.leader_below.erase(collection);
  if (!lead.trail.empty()) {
    const NodeIndex next = view_.leader_below[collection] = pop(lead.trail);
    out.push_back({next, std::move(lead)});
    return;
  }
  const auto found = leaderships_.find(collection);
  const bool is_fit = found != leaderships_.end() && found->second.gain > 0 &&
                      std::ranges::includes(view_.held, found->second.needs);
  if (is_fit || view_.is_root()) {
    view_.led.insert(collection);
  } else {
    out.push_back({view_.parent(), std::move(lead)});
  }
}

bool LocalNode::keeps_all(const CollectionSet& collections) const {
  return std::ranges::all_of(collections, [&](CollectionIndex one) { return kept_.contains(one); });
}

double LocalNode::kept_mb() const { return catalog_->size_mb({kept_.begin(), kept_.end()}); }

double LocalNode::saved_ms(FunctionIndex function) const {
  return view_.climb_ms(function) - catalog_->functions[function].time_ms / view_.near.self.speed;
}

Wishes LocalNode::wishes_of_calls() const {
  Wishes wishes;
  for (const auto& [index, rates] : rates_) {
    const Function& function = catalog_->functions[index];
    const double worth = rates.unserved * saved_ms(index);
    if (!function.needs_leader() && worth > 0) wishes[function.uses()] += worth;
  }
  wishes.erase(CollectionSet{});
  return wishes;
}

void LocalNode::report_if_complete(Letters& out) {
  if (!owes_report_ || reported_.size() < view_.near.children.size()) return;
  owes_report_ = false;
  reported_.clear();
  rates_.clear();
  for (const auto& [function, estimate] : own_calls_) {
    rates_[function] = {estimate.rate(0), estimate.rate(0)};
  }
  for (const auto& [child, report] : reports_) {
    for (const auto& [function, rates] : report.rates) {
      rates_[function].all += rates.all;
      rates_[function].unserved += rates.unserved;
    }
  }
  if (view_.is_root()) {
    for (const auto& [function, rates] : rates_) {
      if (catalog_->functions[function].needs_leader()) writes_[function] = {rates.all};
    }
    std::erase_if(writes_, [&](const auto& pair) { return !rates_.contains(pair.first); });
    return make_offers(out);
  }
  Report report{rates_};
  for (auto& [function, rates] : report.rates) {
    if (keeps_all(catalog_->functions[function].uses()) && saved_ms(function) > 0)
      rates.unserved = 0;
  }
  out.push_back({view_.parent(), std::move(report)});
}

void LocalNode::weigh_leaderships() {
  const Node& self = view_.near.self;
  writes_ = view_.offer.writes;
  leaderships_.clear();
  for (auto& [index, writes] : writes_) {
    const Function& function = catalog_->functions[index];
    const auto found = rates_.find(index);
    const double rate_below = found == rates_.end() ? 0 : found->second.all;
    writes.detour += 2 * self.link.latency_ms * (writes.rate - 2 * rate_below);
    const double slower_ms = function.time_ms * (1 / self.speed - 1 / view_.offer.root_speed);

    Leadership& leadership = leaderships_[*function.strong];
    leadership.saves -= writes.detour + writes.rate * slower_ms;
    CollectionSet needs;
    std::ranges::set_union(leadership.needs, function.uses(), std::back_inserter(needs));
    leadership.needs = std::move(needs);
  }
  for (auto& [collection, leadership] : leaderships_) {
    const auto above = view_.offer.leading_saves.find(collection);
    leadership.gain =
        leadership.saves - (above == view_.offer.leading_saves.end() ? 0 : above->second);
  }
}

void LocalNode::replan(Letters& out) {
  weigh_leaderships();
  Wishes wishes = wishes_of_calls();
  for (const auto& [collection, leadership] : leaderships_) {
    if (leadership.gain <= 0 || view_.leader_below.contains(collection)) continue;
    wishes[leadership.needs] += leadership.gain;
  }
  Shelf shelf =
      Packing{*catalog_, view_.near.self, settings_.price_of_mb, wishes}.choose({}, kept_);
  for (const CollectionIndex collection : Shelf{view_.led}) {
    const auto found = leaderships_.find(collection);
    if (found != leaderships_.end() && found->second.gain > 0 &&
        std::ranges::includes(shelf, found->second.needs)) {
      continue;
    }
    view_.led.erase(collection);
    out.push_back({view_.parent(), Lead{collection}});
  }
  keep(std::move(shelf), out);
  claim_ready(out);
  make_offers(out);
}

/// Between epochs only eventual replicas come and go.
void LocalNode::admit(FunctionIndex index, double rate, Letters& out) {
  const Function& function = catalog_->functions[index];
  Report::Rates& rates = rates_[index];
  rates.unserved = std::max(rates.unserved, rate);
  if (function.needs_leader() || keeps_all(function.eventual) || saved_ms(index) <= 0) return;
  if (function.strong && !kept_.contains(*function.strong)) return;
  if (weighed_ >= most_weighed) return;
  weighed_ += rates_.size();

  Shelf fixed = kept_;
  std::erase_if(fixed, [&](CollectionIndex one) { return !catalog_->collections[one].is_strong; });
  for (const auto& [collection, leadership] : leaderships_) {
    if (leadership.gain <= 0 || !keeps_all(leadership.needs)) continue;
    fixed.insert(leadership.needs.begin(), leadership.needs.end());
  }
  Wishes wishes = wishes_of_calls();
  std::erase_if(wishes, [&](const auto& wish) {
    return std::ranges::any_of(wish.first, [&](CollectionIndex one) {
      return catalog_->collections[one].is_strong && !fixed.contains(one);
    });
  });
  keep(Packing{*catalog_, view_.near.self, settings_.price_of_mb, wishes}.choose(fixed, kept_),
       out);
}

void LocalNode::keep(Shelf shelf, Letters& out) {
  const Shelf before = std::exchange(kept_, std::move(shelf));
  const double used_mb = kept_mb();
  for (const CollectionIndex collection : before) {
    if (kept_.contains(collection) || !view_.held.contains(collection)) continue;
    set_held(collection, false, out);
    const bool is_evicted =
        !view_.near.self.fits(used_mb + catalog_->collections[collection].size_mb);
    if (is_evicted && view_.parent() != root &&
        !std::ranges::binary_search(view_.offer.held, collection)) {
      out.push_back({view_.parent(), Data{collection}});
    }
  }
  for (const CollectionIndex collection : kept_) {
    if (before.contains(collection)) continue;
    out.push_back({view_.toward(collection, view_.near.index), Want{collection}});
  }
}

void LocalNode::set_held(CollectionIndex collection, bool is_held, Letters& out) {
  if (is_held) {
    view_.held.insert(collection);
  } else {
    view_.held.erase(collection);
  }
  out.push_back({view_.parent(), Summary{collection, view_.nearest_ms(collection)}});
}

void LocalNode::claim_ready(Letters& out) const {
  for (const auto& [collection, leadership] : leaderships_) {
    if (leadership.gain <= 0 || view_.led.contains(collection) ||
        view_.leader_below.contains(collection) ||
        !std::ranges::includes(view_.held, leadership.needs)) {
      continue;
    }
    out.push_back({view_.parent(), Claim{collection}});
  }
}

void LocalNode::make_offers(Letters& out) const {
  Offer common{.to_root = view_.to_root(), .root_speed = view_.offer.root_speed};
  if (!view_.is_root()) common.held.assign(kept_.begin(), kept_.end());
  for (const Child& child : view_.near.children) {
    Offer offer = common;
    const auto report = reports_.find(child.index);
    std::set<CollectionIndex> written;
    for (const auto& [index, rates] :
         report == reports_.end() ? Report{}.rates : report->second.rates) {
      const Function& function = catalog_->functions[index];
      if (function.needs_leader()) {
        written.insert(*function.strong);
      } else if (!view_.is_root()) {
        const bool runs_here = keeps_all(function.uses()) && saved_ms(index) > 0;
        offer.call_ms[index] = view_.climb_ms(index) - (runs_here ? saved_ms(index) : 0);
      }
    }
    for (const auto& [index, writes] : writes_) {
      if (written.contains(*catalog_->functions[index].strong)) offer.writes[index] = writes;
    }
    for (const auto& [collection, leadership] : leaderships_) {
      if (!written.contains(collection)) continue;
      const bool would_lead = leadership.gain > 0 && keeps_all(leadership.needs);
      offer.leading_saves[collection] = leadership.saves - (would_lead ? 0 : leadership.gain);
    }
    out.push_back({child.index, std::move(offer)});
  }
}

Placement placement_of(const Catalog& catalog, std::span<const LocalNode> nodes) {
  const std::size_t count = catalog.collections.size();
  const auto end = static_cast<NodeIndex>(nodes.size());
  Placement found{std::vector<std::vector<NodeIndex>>(count), std::vector(count, end)};
  for (NodeIndex node = 0; node < end; ++node) {
    for (const CollectionIndex held : nodes[node].view().held) found.replicas[held].push_back(node);
    for (const CollectionIndex led : nodes[node].view().led) found.leaders[led] = node;
  }
  return found;
}

}  // namespace sakia::impl::placement
