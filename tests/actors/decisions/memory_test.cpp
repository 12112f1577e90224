// The allocator, the rings, and the node's distrust of what it reads from them.
#include "actors/executor/commit_reader.hpp"
#include "buckets/store/extent_allocator.hpp"
#include "executor/ring.hpp"
#include "tests/actors/decisions/plans.hpp"

#include <gtest/gtest.h>

#include <random>

namespace sakia::impl {
namespace {

TEST(ExtentAllocator, AllocatesAtAnOffsetOnlyFromAGapThatStartsThere) {
  ExtentAllocator allocator{100};
  ASSERT_EQ(allocator.allocate(60), 0);
  allocator.release({10, 20});
  EXPECT_EQ(allocator.allocate_at(0, 5), std::nullopt);
  EXPECT_EQ(allocator.allocate_at(10, 21), std::nullopt);
  EXPECT_EQ(allocator.allocate_at(10, 20), 10);
  EXPECT_EQ(allocator.allocate_at(60, 30), 60);
  EXPECT_EQ(allocator.allocate(11), std::nullopt);
  EXPECT_EQ(allocator.allocate(10), 90);
}

TEST(ExtentAllocator, NeverHandsOutAByteTwiceAndJoinsWhatComesBack) {
  constexpr std::uint64_t size = 1000;
  std::mt19937 random{1};
  ExtentAllocator allocator{size};
  std::vector<bool> taken(size);
  std::vector<Extent> held;
  const auto mark = [&](Extent extent, bool as) {
    for (auto at = extent.offset; at < extent.end(); ++at) {
      ASSERT_NE(taken.at(at), as);
      taken[at] = as;
    }
  };
  for (int step = 0; step < 5000 || !held.empty(); ++step) {
    const std::uint64_t wanted = 1 + random() % 100;
    if (step < 5000 && random() % 3 == 0) {
      const auto offset = allocator.allocate(wanted);
      ASSERT_EQ(offset.has_value(),
                std::search_n(taken.begin(), taken.end(), wanted, false) != taken.end());
      if (offset) mark(held.emplace_back(Extent{*offset, wanted}), true);
    } else if (!held.empty()) {  // The front of one, or all of it.
      Extent& extent = held[random() % held.size()];
      const Extent part{extent.offset, std::min(extent.size, wanted)};
      allocator.release(part);
      mark(part, false);
      extent = {part.end(), extent.size - part.size};
      std::erase_if(held, [](Extent e) { return e.size == 0; });
    }
  }
  EXPECT_EQ(allocator.allocate(size), 0);
}

TEST(Ring, CarriesEveryByteInOrderAndRefusesAWrongCount) {
  std::mt19937 random{1};
  std::string sent(20'000, '\0');
  std::generate(sent.begin(), sent.end(), std::ref(random));
  Ring<64> ring{};
  RingWriter writer{ring};
  RingReader reader{ring};
  std::string received(sent.size() + 100, '\0');
  for (std::size_t written = 0, read = 0; read < sent.size();) {
    written += writer.write(std::string_view{sent}.substr(written, random() % 100));
    read += reader.read(std::span{received}.subspan(read, random() % 100));
  }
  EXPECT_EQ(received.substr(0, sent.size()), sent);
  ring.counts.written += 65;
  EXPECT_THROW(reader.available(), ProtocolError);
  ring.counts.read += 1;
  EXPECT_THROW(writer.has_room(), ProtocolError);
}

TEST(CommitReader, ADamagedRecordNeverReachesOutsideItsOwnBytesOrLeaks) {
  const auto store = small_store();
  impl::Setup setup = make_setup(*plan_of({{.name = "f", .sends = {"out"}}}));
  setup.slab_size = 4096;
  const std::vector<ObjectPtr> inputs{store->make_object({}, store->copy(std::string(1024, 'i')))};
  const Payload neighbour = store->copy(std::string(1024, 'n'));
  std::mt19937 random{1};
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    CommitReader reader{*store, setup};
    CommitReader::Leases leases;
    const wire::Granted slab = reader.grant(leases, {512, setup.slab_size});
    std::memset(reader.leased_segment(leases, slab.segment)->mapping().data() + slab.extent.offset,
                'b', slab.extent.size);
    std::string record;
    wire::put(record, wire::Ending{.kept_from = slab.extent.offset + 512,
                                   .kept_lease = slab.lease,
                                   .buffer_count = 1});
    wire::put(record, wire::Call{wire::Verb::send, 0});
    wire::put_object(
        record, {{.place = wire::Place::buffer, .offset = slab.extent.offset, .size = 500}, "key"});
    wire::put(record, wire::Call{wire::Verb::send, 0});
    wire::put_object(record, {{.place = wire::Place::input,
                               .offset = inputs[0]->payload().locator().offset,
                               .size = 1024}});
    wire::put(record, wire::BufferEntry{slab.extent.offset, 512, slab.lease});
    if (round > 0) record[random() % record.size()] ^= static_cast<char>(1 << random() % 8);
    try {
      wire::Reader rest{record};
      const auto ending = rest.get<wire::Ending>();
      const Commit commit = reader.read({0, inputs, {}, leases}, ending, rest);
      reader.end_leases(leases, ending);
      for (const auto& call : commit.calls) {
        const auto* send = std::get_if<Commit::Send>(&call);
        if (send == nullptr || !send->object->payload().block()) continue;
        ASSERT_EQ(send->bucket, 0);
        ASSERT_EQ(send->object->payload().bytes().find_first_not_of("bi"), std::string::npos);
      }
    } catch (const ProtocolError&) {
      ASSERT_GT(round, 0) << "the undamaged record was refused";
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
  EXPECT_EQ(store->budget().memory->taken, 2048);
}

}  // namespace
}  // namespace sakia::impl
