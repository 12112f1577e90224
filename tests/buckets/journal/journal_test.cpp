// What a server stores comes back as it was, whatever writes fail on the way.
#include "buckets/journal/journal.hpp"
#include "buckets/journal/keys.hpp"
#include "buckets/journal/reader.hpp"
#include "buckets/workflow/checkpoint_log.hpp"

#include <gmock/gmock.h>

#include <future>
#include <random>
#include <sstream>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using namespace std::literals;
using enum DurableStore::Space;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::size_t mib = 1 << 20;

/// Writes every field as text, apart from the encoder's own lists.
class Dump {
 public:
  template <class... Values>
  Dump& operator()(const Values&... values) {
    ((put(values), out_ << ' '), ...);
    return *this;
  }
  [[nodiscard]] std::string text() const { return out_.str(); }

 private:
  void put(std::integral auto number) { out_ << +number; }
  void put(std::string_view bytes) { out_ << std::hash<std::string_view>{}(bytes) % 1'000'003; }
  void put(Duration duration) { put(duration.count()); }
  void put(Time time) { put(time.time_since_epoch()); }
  template <class T>
  void put(const std::optional<T>& value) {
    value ? put(*value) : put("none");
  }
  template <class T>
  void put(const std::vector<T>& list) {
    out_ << '[';
    for (const T& item : list) (*this)(item);
    out_ << ']';
  }
  void put(const std::pair<std::string, std::string>& v) { (*this)(v.first, v.second); }
  /// Objects are numbered, so that it shows which are the same one.
  void put(const ObjectPtr& object) {
    if (!object) return put("null");
    const ObjectRef& ref = object->ref();
    const auto number = seen_.try_emplace(object, seen_.size()).first->second;
    (*this)(shows_sharing ? number : 0, static_cast<std::uint64_t>(ref.id), ref.key, ref.group,
            ref.size, ref.event_time, object->payload().bytes());
  }
  void put(const TriggerImage& v) {
    (*this)(v.name, v.signature, v.state, v.held, v.last_object, v.timer, v.has_finished,
            v.is_closed);
  }
  void put(const Checkpoint::Call& v) { (*this)(v.function, v.inputs, v.serial, v.hop, v.trigger); }
  void put(const Checkpoint::Send& v) { (*this)(v.bucket, v.object, v.due); }
  void put(const AttemptRecord& v) {
    (*this)(v.function, v.serial, v.hop, v.attempt, v.executor, v.started_at, v.ended_at, v.error,
            v.node);
  }
  void put(const RequestBody& v) {
    (*this)(v.timeline.attempts, v.timeline.omitted, v.replies, v.puts);
    if (!v.checkpoint) return put(v.params);
    const Checkpoint& c = *v.checkpoint;
    (*this)(to_string(c.request), c.params, c.timeout, c.deadline, c.calls, c.sends, c.kept,
            c.triggers, c.replies, c.awaited, c.put_keys, c.last_serial, c.invocation_count,
            c.tolerated_error, c.begun_at);
  }
  void put(const RequestHead& v) {
    const RequestSummary& s = v.summary;
    (*this)(static_cast<std::uint64_t>(v.app), v.deployment, v.idempotency_key, to_string(s.id),
            s.version, static_cast<int>(s.kind), s.entry, static_cast<int>(s.state), s.is_timed_out,
            s.error, s.is_durable, s.created_at, s.ended_at, s.deadline, s.retries, s.is_retryable,
            s.result_size);
  }
  void put(const StreamEvent& v) { (*this)(static_cast<int>(v.kind), v.at, v.object); }
  void put(const Streams& v) {
    shows_sharing = false;  // Each row has its own objects.
    for (const auto& [name, one] : v.triggers) (*this)(name, one.deployment, one.image, one.log);
    for (const auto& [id, one] : v.outbox_entries) {
      (*this)(id.at, id.origin, id.serial, one.trigger, one.object, one.request_begun_at);
    }
  }

  std::ostringstream out_;
  std::map<ObjectPtr, std::size_t> seen_;
  bool shows_sharing = true;
};

template <class... Values>
std::string dump(const Values&... values) {
  return Dump{}(values...).text();
}

/// Makes random values. Their objects are often old ones, or slices of those.
class Maker {
 public:
  Maker(std::uint64_t seed, AppStore& store) : random_{seed}, store_{store} {}

  std::uint64_t below(std::uint64_t end) { return random_() % end; }
  std::uint64_t number() { return random_() >> below(64); }
  bool flag() { return below(2) == 0; }
  Time time() { return below(5) == 0 ? never : Time{Duration{random_()}}; }
  std::string bytes(std::size_t size) {
    std::string made(size, '\0');
    for (std::size_t i = 0; i < size; i += 1 + size / 500) made[i] = static_cast<char>(random_());
    return made;
  }
  std::string text() { return bytes(below(8)); }

  template <class Make>
  auto some(Make make) {
    std::vector<decltype(make())> list;
    for (auto left = below(3); left > 0; --left) list.push_back(make());
    return list;
  }
  std::vector<ObjectPtr> objects() {
    return some([&] { return object(); });
  }
  Params pairs() {
    return some([&] { return std::pair{text(), text()}; });
  }

  ObjectPtr object() {
    ObjectPtr old = pool_.empty() ? nullptr : pool_[below(pool_.size())];
    if (old && flag()) return old;
    Payload payload;
    if (old && old->payload().block() && flag()) {
      const Locator whole = old->payload().locator();
      const std::uint64_t skip = below(whole.size + 1);
      payload = {old->payload().block(), whole.offset + skip, below(whole.size - skip + 1)};
    } else {
      payload = store_.copy(bytes(below(200) == 0 ? mib + below(2) * below(mib) : below(1000)));
    }
    ObjectRef ref{ObjectId{number()}, text(), text()};
    if (flag()) ref.event_time = time();
    if (pool_.size() > 10) pool_.erase(pool_.begin());
    return pool_.emplace_back(store_.make_object(std::move(ref), std::move(payload)));
  }

  TriggerImage image() {
    return {text(), text(), text(), objects(), number(), time(), flag(), flag()};
  }

  RequestBody body() {
    const auto call = [&] {
      return Checkpoint::Call{text(), objects(), number(), number(), text()};
    };
    const auto send = [&] { return Checkpoint::Send{text(), object(), time()}; };
    const auto word = [&] { return text(); };
    const auto attempt = [&] {
      return AttemptRecord{text(), number(), number(), 7, 9, time(), time(), text(), text()};
    };
    RequestBody made{{}, {some(attempt), number()}, nullptr, objects(), pairs()};
    if (below(4) == 0) {
      made.params = pairs();
    } else {
      made.checkpoint = std::make_shared<Checkpoint>(Checkpoint{{number(), number()},
                                                                pairs(),
                                                                Duration{number()},
                                                                time(),
                                                                some(call),
                                                                some(send),
                                                                some(send),
                                                                some([&] { return image(); }),
                                                                objects(),
                                                                some(word),
                                                                some(word),
                                                                number(),
                                                                number(),
                                                                text(),
                                                                time()});
    }
    return made;
  }

  RequestHead head(RequestId id, RequestState state) {
    RequestHead made{{id,
                      {},
                      text(),
                      static_cast<RequestKind>(below(3)),
                      text(),
                      state,
                      flag(),
                      text(),
                      flag(),
                      Time{Duration{id.serial}}},
                     AppNumber{1},
                     number(),
                     text()};
    if (state != RequestState::running) made.summary.ended_at = std::chrono::system_clock::now();
    if (flag()) made.summary.deadline = time();
    if (flag()) made.summary.result_size = number();
    made.summary.retries = below(1000);
    made.summary.is_retryable = flag();
    return made;
  }

 private:
  std::mt19937_64 random_;
  AppStore& store_;
  std::vector<ObjectPtr> pool_;
};

/// What a `Disk` is to do, and has done.
struct DiskState {
  std::atomic<std::uint64_t> room{UINT64_MAX};  ///< A batch with more bytes fails.
  std::atomic<std::uint64_t> next_failures{0};
  std::atomic<std::uint64_t> next_lost_answers{0};  ///< These are stored, and seem to fail.
  std::atomic<std::uint64_t> written{0};
};

/// The real store, whose batches fail when it is told so.
class Disk final : public DurableStore, private DurableStore::Batch {
 public:
  Disk(const fs::path& folder, DiskState& state)
      : real_{open_sqlite_store(folder)}, state_{state} {}

  void write(const std::function<void(DurableStore::Batch&)>& fill) override {
    real_->write([&](DurableStore::Batch& batch) {
      batch_ = &batch;
      size_ = 0;
      fill(*this);
      const bool must_fail = state_.next_failures > 0 && state_.next_failures-- > 0;
      if (must_fail || size_ > state_.room) throw Error{"no room"};
      state_.written += size_;
    });
    if (state_.next_lost_answers > 0 && state_.next_lost_answers-- > 0) throw Error{"no answer"};
  }
  std::optional<Details> get(const Name& name, const Allocate& allocate) override {
    return real_->get(name, allocate);
  }
  std::optional<std::string> get(Space space, std::string_view key) override {
    return real_->get(space, key);
  }
  void scan(Space space, const Range& range, Order order, const Visit& visit) override {
    real_->scan(space, range, order, visit);
  }

 private:
  void put(const Write& object) override { batch_->put(object); }
  void erase_objects(std::string_view app) override { batch_->erase_objects(app); }
  void put(Space space, std::string_view key, std::string_view value) override {
    size_ += value.size();
    batch_->put(space, key, value);
  }
  void erase(Space space, std::string_view key) override { batch_->erase(space, key); }
  void erase(Space space, const Range& range) override { batch_->erase(space, range); }
  bool claim(std::string_view key, std::string_view former, std::string_view value) override {
    return batch_->claim(key, former, value);
  }
  void release(std::string_view key, std::string_view value) override {
    batch_->release(key, value);
  }

  std::unique_ptr<DurableStore> real_;
  DiskState& state_;
  DurableStore::Batch* batch_ = nullptr;
  std::uint64_t size_ = 0;
};

class JournalTest : public testing::Test {
 protected:
  JournalTest() { start(); }
  ~JournalTest() override {
    journal.reset();
    fs::remove_all(folder);
  }

  void start() { journal.emplace(std::make_unique<Disk>(folder, disk), 1h); }

  std::future<std::string> add(JournalEntry entry) {
    auto done = std::make_shared<std::promise<std::string>>();
    entry.app = app;
    entry.done = [done](const std::string& error) { done->set_value(error); };
    journal->add(std::move(entry));
    return done->get_future();
  }

  /// A record with those replies.
  JournalEntry entry_of(std::uint64_t serial, std::vector<ObjectPtr> replies) {
    auto& blobs = blobs_of[serial];
    if (!blobs) blobs = std::make_shared<Blobs>();
    const RequestHead head = Maker{0, store}.head({0, serial}, RequestState::running);
    return {.requests = {{head, {.replies = std::move(replies)}, blobs}}};
  }

  ObjectPtr object_of(Payload payload) { return store.make_object({}, std::move(payload)); }

  std::map<std::string, std::size_t> sizes_in(DurableStore::Space space) const {
    std::map<std::string, std::size_t> sizes;
    open_sqlite_store(folder)->scan(space, {"", "\xff"}, {}, [&](auto key, auto value) {
      return sizes.emplace(key, value.size()).second;
    });
    return sizes;
  }

  const fs::path folder = testing::TempDir() + "sakia-journal-" + std::to_string(random_origin());
  AppStore store{{4 * mib, 1024 * mib, folder}};
  const JournalReader::StoreOf store_of = [this](auto) -> AppStore& { return store; };
  JournalReader reader{[this] { return open_sqlite_store(folder); }};
  DiskState disk;
  std::shared_ptr<AppSlot> app = std::make_shared<AppSlot>(AppSlot{AppNumber{1}, "app"});
  std::map<std::uint64_t, std::shared_ptr<Blobs>> blobs_of;
  std::optional<Journal> journal;
};

TEST_F(JournalTest, EveryFieldSurvivesEncodingAndDamageIsAnError) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Maker make{seed, store};
    const RequestBody body = make.body();
    const RequestHead head = make.head({make.number(), 1}, static_cast<RequestState>(seed % 4));
    Packed packed = pack(body);
    ASSERT_EQ(dump(unpack<RequestBody>(packed.bytes, packed.objects)), dump(body)) << seed;
    ASSERT_EQ(dump(unpack<RequestHead>(to_bytes(head))), dump(head)) << seed;
    const std::string cut = packed.bytes.substr(0, make.below(packed.bytes.size()));
    EXPECT_THROW(unpack<RequestBody>(cut, packed.objects), Error) << seed;
  }
  EXPECT_THAT([] { unpack<StoredKey>("\x92\x02\x90"); },
              ThrowsMessage<Error>(HasSubstr("newer Sakia")));
}

/// Gives a journal random changes, and knows what they add up to.
class Model {
 public:
  Model(std::uint64_t seed, AppStore& store) : make{seed, store} {}

  JournalEntry step() {
    JournalEntry entry;
    const RequestId id{7, make.below(6)};
    RequestWrite& last = requests[id];
    const auto before = last.blobs ? std::optional{last.head.summary.state} : std::nullopt;
    last = {make.head(id, static_cast<RequestState>(make.below(4))), make.body(),
            last.blobs ? last.blobs : std::make_shared<Blobs>(), before};
    entry.requests.push_back(last);
    if (make.flag()) entry.lasting = std::make_unique<Changes>(changes());
    return entry;
  }

  Maker make;
  std::map<RequestId, RequestWrite> requests;
  Streams streams;

 private:
  Changes changes() {
    Changes made{.deployment = make.number()};
    const std::string name(1 + make.below(2), 't');
    if (!streams.triggers.contains(name) || make.below(3) == 0) {
      streams.triggers[name] = {made.deployment, make.image()};
      made.streams.push_back({name, streams.triggers[name].image});
    } else {
      const auto kind = static_cast<StreamEvent::Kind>(make.below(3));
      const StreamEvent event{kind, make.time(), make.flag() ? make.object() : nullptr};
      streams.triggers[name].log.push_back(event);
      made.streams.push_back({name, {}, {event}});
    }
    const OutboxEntryId id{make.time(), make.number(), ++outbox_entry_count_};
    made.new_outbox_entries.emplace_back(
        id, streams.outbox_entries[id] = {name, make.object(), make.time()});
    while (!streams.outbox_entries.empty() && make.flag()) {
      made.delivered_outbox_entries.push_back(
          streams.outbox_entries.extract(streams.outbox_entries.begin()).key());
    }
    return made;
  }

  std::uint64_t outbox_entry_count_ = 0;
};

TEST_F(JournalTest, MatchesAModelThroughFailedWritesAndRestarts) {
  Model model{1, store};
  std::uint64_t failures = 0;
  for (int round = 0; round < 25; ++round) {
    std::vector<std::future<std::string>> answers;
    for (auto left = model.make.below(16); left > 0; --left) {
      if (model.make.below(8) == 0) disk.next_failures = 1 + model.make.below(2);
      answers.push_back(add(model.step()));
    }
    for (auto& answer : answers) ASSERT_EQ(answer.get(), "");
    failures += journal->metrics().failed_commits;
    disk.next_failures = 0;
    start();

    std::vector<RequestId> running;
    for (auto& [id, write] : model.requests) {
      StoredRequest found = reader.request(id, store_of).value();
      ASSERT_EQ(dump(found.head, found.body), dump(write.head, write.body)) << round;
      if (write.head.summary.state == RequestState::running) running.push_back(id);
      if (round % 2 == 0) write.blobs = std::make_shared<Blobs>(std::move(found.blobs));
    }
    ASSERT_EQ(reader.running(app->number), running) << round;
    StoredStreams found = reader.streams(app->number, store_of);
    ASSERT_EQ(dump(found.streams), dump(model.streams)) << round;
    if (round % 2 == 0) app->streams = std::move(found.slots);
  }
  EXPECT_GT(failures, 5);

  // Once no record names an object, no piece is left.
  JournalEntry last{.lasting = std::make_unique<Changes>()};
  for (const auto& [id, write] : model.requests) {
    last.requests.push_back({write.head, {}, write.blobs, write.head.summary.state});
  }
  for (const auto& [name, stream] : model.streams.triggers) {
    last.lasting->streams.push_back({name, TriggerImage{}});
  }
  for (const auto& [id, outbox_entry] : model.streams.outbox_entries)
    last.lasting->delivered_outbox_entries.push_back(id);
  ASSERT_EQ(add(std::move(last)).get(), "");
  EXPECT_THAT(sizes_in(pieces), testing::IsEmpty());
  EXPECT_EQ(sizes_in(records).size(), 2 * model.requests.size() + model.streams.triggers.size());
}

/// One running request, whose writes are mostly deltas.
class LongRequest {
 public:
  LongRequest(std::uint64_t seed, AppStore& store) : make{seed, store} {}

  JournalEntry whole() {
    Checkpoint image{.request = head.summary.id, .replies = make.objects()};
    image.triggers.push_back({.name = "t", .state = "s"});
    checkpoints_.add(std::make_shared<const Checkpoint>(std::move(image)));
    number_ = 0;
    body_.timeline.forget_changes();
    return {.requests = {{head, body(), blobs}}};
  }

  JournalEntry delta() {
    for (auto left = make.below(8); left > 0; --left) {
      body_.timeline.add({.serial = make.number(), .error = make.flag() ? "" : make.text()});
    }
    Checkpoint made{.request = head.summary.id, .replies = make.objects()};
    made.triggers.push_back({.name = "t", .log = {{.object = {.key = make.text()}}}});
    made.delta = std::make_shared<const Checkpoint::Delta>(
        Checkpoint::Delta{.number = ++number_, .triggers = {{true}}});
    const auto delta = std::make_shared<const RequestDelta>(
        RequestDelta{std::make_shared<const Checkpoint>(std::move(made)),
                     body_.timeline.take_changes(), make.pairs()});
    checkpoints_.add(delta->checkpoint);
    body_.puts.insert(body_.puts.end(), delta->puts.begin(), delta->puts.end());
    return {.requests = {{.head = head, .blobs = blobs, .delta = delta}}};
  }

  [[nodiscard]] RequestBody body() const {
    RequestBody made = body_;
    made.checkpoint = checkpoints_.whole();
    return made;
  }

  Maker make;
  RequestHead head = make.head({7, 1}, RequestState::running);
  std::shared_ptr<Blobs> blobs = std::make_shared<Blobs>();

 private:
  RequestBody body_;
  CheckpointLog checkpoints_;
  std::uint64_t number_ = 0;
};

/// Each row has its own objects, so this leaves out which are the same one.
std::string dump_apart(const RequestBody& body) {
  std::string text = dump(body.timeline.attempts, body.timeline.omitted, body.puts);
  for (const ObjectPtr& reply : body.checkpoint->replies) text += dump(reply);
  for (const TriggerEvent& event : body.checkpoint->triggers.at(0).log) text += event.object.key;
  return text;
}

TEST_F(JournalTest, DeltasAddUpThroughFailedWritesLostAnswersAndRestarts) {
  LongRequest request{1, store};
  std::uint64_t failures = 0;
  ASSERT_EQ(add(request.whole()).get(), "");
  for (int round = 0; round < 8; ++round) {
    std::vector<std::future<std::string>> answers;
    (round % 2 == 0 ? disk.next_failures : disk.next_lost_answers) = 1;
    for (int i = 0; i < 15; ++i) {
      answers.push_back(add(request.make.below(20) == 0 ? request.whole() : request.delta()));
    }
    for (auto& answer : answers) ASSERT_EQ(answer.get(), "");
    failures += journal->metrics().failed_commits;
    start();

    StoredRequest found = reader.request({7, 1}, store_of).value();
    ASSERT_EQ(dump_apart(found.body), dump_apart(request.body())) << round;
    ASSERT_EQ(dump(reader.request({7, 1}, {})->body.timeline.attempts),
              dump(request.body().timeline.attempts));
    if (round % 3 == 0) continue;
    request.blobs = std::make_shared<Blobs>(std::move(found.blobs));
    ASSERT_EQ(add(request.whole()).get(), "");
  }
  EXPECT_GE(failures, 8U);

  ASSERT_EQ(add(request.delta()).get(), "");
  ASSERT_EQ(add({.requests = {{request.head, {}, request.blobs}}}).get(), "");
  EXPECT_THAT(sizes_in(pieces), testing::IsEmpty());
  EXPECT_EQ(sizes_in(records).size(), 2U) << "its row and its place in the index";
}

TEST_F(JournalTest, AResumeReadsNoPayloadThatTheDeltasHaveDropped) {
  const RequestHead head = Maker{0, store}.head({7, 1}, RequestState::running);
  const auto blobs = std::make_shared<Blobs>();
  const auto call = [&](std::uint64_t serial) {
    const std::string bytes(mib, static_cast<char>('a' + serial));
    return Checkpoint::Call{"step", {object_of(store.copy(bytes))}, serial};
  };
  const auto image = std::make_shared<const Checkpoint>(Checkpoint{.calls = {call(0), call(1)}});
  ASSERT_EQ(add({.requests = {{head, {.checkpoint = image}, blobs}}}).get(), "");
  for (std::uint64_t number = 1; number <= 6; ++number) {
    Checkpoint step{.calls = {call(number + 1)}};
    if (number == 6) step.calls.front().inputs = image->calls.front().inputs;
    step.delta = std::make_shared<const Checkpoint::Delta>(Checkpoint::Delta{number, {number}});
    const auto delta = std::make_shared<const RequestDelta>(
        RequestDelta{std::make_shared<const Checkpoint>(std::move(step))});
    ASSERT_EQ(add({.requests = {{.head = head, .blobs = blobs, .delta = delta}}}).get(), "");
  }

  AppStore tight{{3 * mib / 2, 0, folder}};
  StoredRequest found = reader
                            .request(
                                head.summary.id, [&](auto) -> auto& { return tight; })
                            .value();
  ASSERT_EQ(found.body.checkpoint->calls.size(), 2U);
  for (const Checkpoint::Call& left : found.body.checkpoint->calls) {
    EXPECT_TRUE(left.inputs.at(0)->payload().bytes() == std::string(mib, 'a'));
  }
  EXPECT_EQ(found.blobs.size(), mib);

  // The next whole write erases the dropped ones, and gives none of their numbers to a new one.
  found.body.replies = call(9).inputs;
  const auto resumed = std::make_shared<Blobs>(std::move(found.blobs));
  ASSERT_EQ(add({.requests = {{head, found.body, resumed}}}).get(), "");
  std::size_t on_disk = 0;
  for (const auto& [key, size] : sizes_in(pieces)) on_disk += size;
  EXPECT_EQ(on_disk, 2 * mib);
  EXPECT_EQ(dump(reader.request(head.summary.id, store_of)->body), dump(found.body));
}

TEST_F(JournalTest, WhatNeedsDeltasIsNotReadWithoutThem) {
  LongRequest request{1, store};
  ASSERT_EQ(add(request.whole()).get(), "");
  EXPECT_TRUE(pack(request.body()).bytes.starts_with("\x92\x01"));
  for (int i = 0; i < 3; ++i) ASSERT_EQ(add(request.delta()).get(), "");
  EXPECT_TRUE(pack(request.body()).bytes.starts_with("\x92\x02"));

  // The first release takes each further row of a request for a late attempt, which must fail.
  const std::string second = keys::with(keys::request_deltas({7, 1}), 2);
  const std::string row = reader.connect()->get(records, second).value();
  EXPECT_THAT([&] { unpack<AttemptRecord>(row); }, ThrowsMessage<Error>(HasSubstr("newer Sakia")));

  reader.connect()->write([&](auto& batch) { batch.erase(records, second); });
  EXPECT_THAT(
      [&] {
        reader.request({7, 1}, store_of);
      },
      ThrowsMessage<Error>(HasSubstr("damaged")));
}

TEST_F(JournalTest, WritesABlockOnceForAllItsSlicesAndCheckpoints) {
  const Payload whole = store.copy(Maker{1, store}.bytes(10 * mib));
  std::vector<ObjectPtr> slices;
  for (std::size_t i = 0; i < 9; ++i) {
    slices.push_back(object_of({whole.block(), whole.locator().offset + i * mib, 2 * mib}));
  }
  ASSERT_EQ(add(entry_of(1, slices)).get(), "");
  ASSERT_EQ(add(entry_of(1, {object_of(whole), slices[3]})).get(), "");

  StoredRequest resumed = reader.request({0, 1}, store_of).value();
  EXPECT_EQ(resumed.body.replies[1]->payload().bytes(), slices[3]->payload().bytes());
  EXPECT_EQ(store.budget().spill->in_blocks, 20 * mib);
  blobs_of[1] = std::make_shared<Blobs>(std::move(resumed.blobs));
  ASSERT_EQ(add(entry_of(1, {resumed.body.replies[1]})).get(), "");
  EXPECT_THAT(disk.written.load(), testing::AllOf(testing::Gt(10 * mib), testing::Lt(11 * mib)));
}

TEST_F(JournalTest, WhatIsTooLargeHoldsUpOnlyItsOwnRequest) {
  disk.room = mib;
  const ObjectPtr large = object_of(store.copy(std::string(2 * mib, 'x')));
  auto first = add(entry_of(1, {large}));
  auto second = add(entry_of(1, {object_of(Payload{"second"})}));
  JournalEntry unacknowledged = entry_of(2, {large});
  unacknowledged.may_fail = true;
  EXPECT_EQ(add(std::move(unacknowledged)).get(), "no room");
  EXPECT_EQ(add(entry_of(3, {})).get(), "");
  EXPECT_FALSE(journal->is_failing());
  EXPECT_EQ(second.wait_for(0s), std::future_status::timeout);
  EXPECT_FALSE(reader.head({0, 1}));

  disk.room = UINT64_MAX;
  EXPECT_EQ(first.get() + second.get(), "");
  EXPECT_EQ(reader.request({0, 1}, store_of)->body.replies.at(0)->payload().bytes(), "second");
  EXPECT_FALSE(reader.head({0, 2}));
}

TEST_F(JournalTest, AFailedWriteStaysAheadOfALaterOneThatWasAlreadyHeld) {
  disk.room = mib;
  const ObjectPtr large = object_of(store.copy(std::string(2 * mib, 'x')));
  const auto lasting = [](JournalEntry entry) {
    entry.lasting = std::make_unique<Changes>();
    return entry;
  };
  auto holds_app = add(lasting(entry_of(1, {large})));
  std::future<std::string> first;
  std::future<std::string> second;
  // Added from the journal's own thread, the two come in one group.
  std::promise<void> added;
  journal->add({.app = app, .done = [&](const std::string&) {
                  first = add(entry_of(2, {large}));
                  second = add(lasting(entry_of(2, {object_of(Payload{"second"})})));
                  added.set_value();
                }});
  added.get_future().wait();
  ASSERT_EQ(add(entry_of(3, {})).get(), "");

  disk.room = UINT64_MAX;
  EXPECT_EQ(holds_app.get() + first.get() + second.get(), "");
  EXPECT_EQ(reader.request({0, 2}, store_of)->body.replies.at(0)->payload().size(), 6);
}

TEST_F(JournalTest, ASweepIsDueOnlyOnceSomethingMayHaveExpired) {
  Maker make{1, store};
  JournalEntry entry;
  const Time start = std::chrono::system_clock::now();
  std::vector<Time> ends;
  for (std::uint64_t serial = 0; serial < 40; ++serial) {
    RequestHead head = make.head({0, serial}, static_cast<RequestState>(serial % 4));
    head.summary.parent.reset();
    head.summary.created_at = start + make.below(30) * 1min;
    if (head.summary.ended_at) {
      head.summary.ended_at = ends.emplace_back(head.summary.created_at + make.below(30) * 1min);
    }
    entry.requests.push_back({head, {}, std::make_shared<Blobs>()});
  }
  ASSERT_EQ(add(std::move(entry)).get(), "");
  journal.reset();

  const auto real = open_sqlite_store(folder);
  Sweeper sweeper{*real};
  std::vector<std::string> shelves;
  for (int i = 1; i < 4; ++i) shelves.push_back(keys::shelf(app->number, RequestState(i)));
  for (Time cutoff = start - 5min; cutoff < start + 65min; cutoff += 1min) {
    if (sweeper.is_due(cutoff)) sweeper.step(cutoff);
    EXPECT_EQ(std::ssize(reader.newest(shelves, {}, 100, {})),
              std::ranges::count_if(ends, [&](Time end) { return end >= cutoff; }));
  }
  EXPECT_FALSE(sweeper.is_due(start + 1000h));
  sweeper.on_write();
  EXPECT_TRUE(sweeper.is_due(start));
}

TEST_F(JournalTest, SweepsWhatHasExpiredAndWhatDeletedAppsLeft) {
  constexpr std::uint64_t count = 2400;  // Several steps.
  Maker make{1, store};
  JournalEntry entry;
  std::set<std::pair<Time, RequestId>> kept;
  for (std::uint64_t serial = 0; serial < count; ++serial) {
    RequestHead head = make.head({0, serial}, static_cast<RequestState>(serial % 4));
    head.idempotency_key = std::to_string(serial);
    if (serial % 3 > 0 && head.summary.ended_at) {
      *head.summary.ended_at -= 59min;
    } else {
      kept.emplace(head.summary.created_at, head.summary.id);
    }
    entry.requests.push_back(
        {head, {}, std::make_shared<Blobs>(), {}, StoredKey{head.summary.id, "digest"}});
  }
  // A key that has expired, and that a new request has taken since.
  entry.requests[1].head.idempotency_key = entry.requests[3].head.idempotency_key = "taken";
  JournalEntry later{.requests = {entry.requests[3]}};
  later.requests[0].expired_key_row = to_bytes(*entry.requests[1].key);
  entry.requests.erase(entry.requests.begin() + 3);
  ASSERT_EQ(add(std::move(entry)).get(), "");
  ASSERT_EQ(add(std::move(later)).get(), "");
  journal.reset();

  const auto real = open_sqlite_store(folder);
  const auto sweep = [&] {
    for (Sweeper sweeper{*real}; sweeper.step(std::chrono::system_clock::now() - 30min);) {
    }
  };
  sweep();
  std::vector<std::string> shelves;
  for (int i = 0; i < 4; ++i) shelves.push_back(keys::shelf(app->number, RequestState(i)));
  EXPECT_EQ(reader.newest(shelves, {}, count, {}), kept);
  const auto keyed = reader.keyed(app->number, std::vector<std::string>{"unused", "taken"});
  EXPECT_FALSE(keyed.at(0));
  EXPECT_EQ(keyed.at(1).value().key.request, (RequestId{0, 3}));
  EXPECT_EQ(sizes_in(records).size(), 3 * kept.size());

  real->write([&](auto& batch) { JournalEntry{.app = app, .deletes_app = true}.write(batch); });
  sweep();
  EXPECT_THAT(sizes_in(records), testing::IsEmpty());
}

TEST_F(JournalTest, KeepsTheFilesOfJustTheVersionsThatTheRecordNames) {
  app = std::make_shared<AppSlot>(AppSlot{AppNumber{1}, "app", true});
  const auto store_record = [&](std::vector<StoredVersion> versions, std::vector<ObjectPtr> files) {
    auto record = std::make_unique<StoredApp>(StoredApp{app->number, "app", std::move(versions)});
    journal->store({.app = app, .app_record = std::move(record), .new_files = std::move(files)});
  };
  Maker make{1, store};
  const std::vector files{object_of(store.copy(make.bytes(3 * mib))), object_of(Payload{"small"})};
  store_record({{1}}, files);
  store_record({{1}, {255}}, files);
  store_record({{1}, {255}, {256}}, {files[1]});
  EXPECT_EQ(dump(reader.files(255, store)), dump(files));

  store_record({{1}, {256}}, {});
  EXPECT_EQ(dump(reader.files(1, store)), dump(files));
  EXPECT_THAT(reader.files(255, store), testing::IsEmpty());
  store_record({{256}}, {});
  EXPECT_EQ(reader.files(256, store).size(), 1);
  EXPECT_THAT(sizes_in(pieces), testing::IsEmpty());
  journal->store({.app = app, .deletes_app = true});
  EXPECT_THAT(reader.files(256, store), testing::IsEmpty());
}

TEST_F(JournalTest, AnswersWhatMayFailEvenAfterItHasStopped) {
  journal->stop();
  EXPECT_THROW(journal->store(entry_of(1, {})), Error);
  EXPECT_EQ(journal->backlog(), 0);
  EXPECT_FALSE(reader.head({0, 1}));
}

TEST(Timeline, KeepsFailedAttemptsInBoundedMemory) {
  Timeline timeline;
  for (std::uint32_t i = 0; i < 2000; ++i) {
    timeline.add({.attempt = i, .error = std::string(i % 10 == 9 ? 16'000 : 0, 'x')});
  }
  EXPECT_EQ(timeline.attempts.size() + timeline.omitted, 2000);
  EXPECT_EQ(timeline.attempts.size(), Timeline::most_attempts);
  EXPECT_EQ(std::ranges::count(timeline.attempts, false, [](auto& a) { return a.error.empty(); }),
            200);
  EXPECT_LT(timeline.error_bytes(), 2 * Timeline::most_error_bytes);
}

}  // namespace
}  // namespace sakia::impl
