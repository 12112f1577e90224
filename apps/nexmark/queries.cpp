// Nexmark's queries. Each begins at the function of its name, and sends lines to the bucket
// NAME_results. queries.sql says the same in SQL. See docs/nexmark.md.
#include <sakia/export.hpp>
#include <sakia/stream.hpp>

#include "events.hpp"

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace nexmark {
namespace {

using namespace std::chrono_literals;
using Events = sakia::Stream<Event>;

bool is_bid(const Event& event) { return event.kind == Kind::bid; }

/// The lines of all that share the highest score. `Rank` has `score(x)` and `line(x)`.
template <class Rank>
struct Highest {
  void add(const auto& one) {
    if (admits(Rank::score(one))) lines.push_back(Rank::line(one));
  }
  void merge(const Highest& other) {
    if (admits(other.score)) lines.insert(lines.end(), other.lines.begin(), other.lines.end());
  }
  bool admits(Number other) {
    if (other > score) *this = {other, {}};
    return other == score;
  }

  Number score = INT64_MIN;
  std::vector<std::string> lines;
};

constexpr auto lines_of_highest = [](const auto& window) { return window.value.lines; };

/// Pass through.
auto q0(const Events& events) {
  return events.filter(is_bid).map([](const Event& bid) {
    return csv({bid.auction, bid.bidder, bid.price, bid.date_time, bid.extra});
  });
}

/// Currency conversion.
auto q1(const Events& events) {
  return events.filter(is_bid).map([](const Event& bid) {
    Number euros = 0;
    if (__builtin_mul_overflow(bid.price, 908, &euros)) {
      throw std::overflow_error{"its price is too large to convert"};
    }
    return csv({bid.auction, bid.bidder, thousandths(euros), bid.date_time, bid.extra});
  });
}

/// Selection.
auto q2(const Events& events) {
  return events.filter([](const Event& bid) { return is_bid(bid) && bid.auction % 123 == 0; })
      .map([](const Event& bid) {
        return csv({bid.auction, bid.price});
      });
}

/// Local item suggestion: who sells in category 10, in three states?
auto q3(const Events& events) {
  struct Person {
    Number id;
    std::string_view name, city, state;
  };
  struct Auction {
    Number id, seller;
  };
  const auto people = events.flat_map([](const Event& e) -> std::optional<Person> {
    const bool is_local = e.state == "OR" || e.state == "ID" || e.state == "CA";
    if (e.kind != Kind::person || !is_local) return {};
    return Person{e.id, e.name, e.city, e.state};
  });
  const auto auctions = events.flat_map([](const Event& e) -> std::optional<Auction> {
    if (e.kind != Kind::auction || e.category != 10) return {};
    return Auction{e.id, e.seller};
  });
  return people.key_by(&Person::id)
      .interval_join(auctions.key_by(&Auction::seller), -1min, 1min)
      .map([](const sakia::Joined<Person, Auction>& pair) {
        return csv({pair.left.name, pair.left.city, pair.left.state, pair.right.id});
      });
}

/// Average winning price for a category.
auto q4(const Events& events) {
  static constexpr auto longest_auction = 10s;
  struct Auction {
    Number id, category, expires;
  };
  struct Bid {
    Number auction, price, time;
  };
  using Offer = sakia::Joined<Auction, Bid>;
  const auto auctions = events.flat_map([](const Event& e) -> std::optional<Auction> {
    if (e.kind != Kind::auction) return {};
    if (e.expires > e.date_time + longest_auction / 1ms) {
      throw std::invalid_argument{"the auction lasts more than 10 s"};
    }
    return Auction{e.id, e.category, e.expires};
  });
  const auto bids = events.filter(is_bid).map([](const Event& bid) {
    return Bid{bid.auction, bid.price, bid.date_time};
  });
  return auctions.key_by(&Auction::id)
      .interval_join(bids.key_by(&Bid::auction), 0s, longest_auction)
      .filter([](const Offer& offer) { return offer.right.time <= offer.left.expires; })
      .key_by([](const Offer& offer) {
        return std::pair{offer.left.id, offer.left.category};
      })
      .session(longest_auction)
      .aggregate<sakia::Max<Number>>([](const Offer& offer) { return offer.right.price; })
      .key_by([](const auto& winner) { return winner.key.second; }, 1)
      .tumbling(24h)
      .aggregate<sakia::Mean<Number>>([](const auto& winner) { return winner.value; })
      .map([](const auto& category) {
        return csv({category.key, category.value});
      });
}

/// Hot items: which auctions had the most bids in the last 10 s?
auto q5(const Events& events) {
  using Bids = sakia::Windowed<Number, Number>;
  struct ByBids {
    static Number score(const Bids& bids) { return bids.value; }
    static std::string line(const Bids& bids) { return csv({bids.key, bids.value}); }
  };
  return events.filter(is_bid)
      .key_by(&Event::auction)
      .sliding(10s, 2s)
      .aggregate<sakia::Count>()
      .unkeyed()
      .tumbling(2s)  // Each has the results of one sliding window.
      .aggregate<Highest<ByBids>>()
      .flat_map(lines_of_highest);
}

/// Highest bids.
auto q7(const Events& events) {
  struct ByPrice {
    static Number score(const Event& bid) { return bid.price; }
    static std::string line(const Event& bid) {
      return csv({bid.auction, bid.price, bid.bidder, bid.date_time, bid.extra});
    }
  };
  return events.filter(is_bid).unkeyed().tumbling(10s).aggregate<Highest<ByPrice>>().flat_map(
      lines_of_highest);
}

/// New users: who registered and opened an auction in the same 10 s?
auto q8(const Events& events) {
  using Person = std::pair<Number, std::string_view>;
  const auto people =
      events.filter([](const Event& e) { return e.kind == Kind::person; }).map([](const Event& e) {
        return Person{e.id, e.name};
      });
  const auto sellers =
      events.filter([](const Event& e) { return e.kind == Kind::auction; }).map(&Event::seller);
  return people.key_by(&Person::first)
      .join(sellers.key_by(std::identity{}))
      .tumbling(10s)
      .key_by([](const auto& pair) { return pair.value.left; })
      .tumbling(10s)  // Gives each person once, for any number of auctions.
      .aggregate<sakia::Count>()
      .map([](const auto& person) {
        return csv({person.key.first, person.key.second, person.start});
      });
}

/// User sessions: how many bids did a person make in each?
auto q11(const Events& events) {
  return events.filter(is_bid)
      .key_by(&Event::bidder)
      .session(10s)
      .aggregate<sakia::Count>()
      .map([](const auto& session) {
        return csv({session.key, session.value, session.start, session.end});
      });
}

sakia::Workflow queries() {
  sakia::Pipeline job{"nexmark"};
  const auto add = [&job](const std::string& name, auto query) {
    query(job.lines(name).map(parse).event_time(&Event::date_time, 4s)).send(name + "_results");
  };
  add("q0", q0);
  add("q1", q1);
  add("q2", q2);
  add("q3", q3);
  add("q4", q4);
  add("q5", q5);
  add("q7", q7);
  add("q8", q8);
  add("q11", q11);

  // The manifest gives each bucket of results to this function, or to a sink.
  sakia::Workflow workflow = job;
  workflow.function(
      "print", [](sakia::Context& ctx) { ctx.reply(ctx.input(), {.key = ctx.input().key()}); });
  return workflow;
}

}  // namespace
}  // namespace nexmark

SAKIA_WORKFLOW(nexmark::queries());
