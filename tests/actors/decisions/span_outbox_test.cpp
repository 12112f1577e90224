#include "actors/remote/span_outbox.hpp"

#include <gtest/gtest.h>

#include <cstdint>
#include <deque>
#include <map>
#include <random>
#include <string>

namespace sakia::impl {
namespace {

TEST(SpanOutbox, AFloodIsBoundedAndCountedInItsPlaceAndCostsOtherRequestsNothing) {
  constexpr RequestId flood{0, 1};
  constexpr RequestId tokens{0, 2};
  const std::string large(limits::mib, 'x');
  std::minstd_rand dice{1};
  SpanOutbox outbox;
  std::deque<message::Spans> link;
  std::map<RequestId, std::uint64_t> published;
  std::map<RequestId, std::uint64_t> heard;
  std::map<RequestId, std::uint64_t> missed;
  std::uint64_t on_the_link = 0;
  const auto send = [&] {
    for (const auto& span : link.emplace_back(outbox.take()).spans) {
      if (span.request == flood) on_the_link += span.published->size();
    }
    EXPECT_LE(on_the_link, SpanOutbox::most_of_request);
  };
  const auto deliver = [&] {
    for (const message::Span& span : link.front().spans) {
      if (span.request == flood) on_the_link -= span.published->size();
      EXPECT_EQ(span.serial, heard[span.request]);
      heard[span.request] += span.missed > 0 ? span.missed : 1;
      missed[span.request] += span.missed;
    }
    outbox.on({link.front().number});
    link.pop_front();
  };
  for (int step = 0; step < 400; ++step) {
    const RequestId request = dice() % 2 == 0 ? flood : tokens;
    outbox.add({.request = request,
                .serial = published[request]++,
                .published = request == flood ? large : "token"});
    if (dice() % 8 == 0) send();
    if (dice() % 30 == 0 && !link.empty()) deliver();
  }
  for (send(); !link.empty();) deliver();
  EXPECT_EQ(heard, published);
  EXPECT_GT(missed[flood], 0U);
  EXPECT_EQ(missed[tokens], 0U);
  outbox.add({.request = flood, .published = large});
  EXPECT_EQ(outbox.take().spans.at(0).missed, 0U);
}

}  // namespace
}  // namespace sakia::impl
