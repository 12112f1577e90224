#include <sakia/client.hpp>
#include <sakia/runtime.hpp>
#include "server.hpp"

#include <array>
#include <atomic>
#include <iterator>
#include <optional>

namespace {

using sakia::Input;

constexpr const char* workshop = SAKIA_SOURCE_DIR "/tests/support/apps/workshop";

std::ptrdiff_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator{folder}, {});
}

class Workshop : public InFolder {
 protected:
  sakia::App embed() {
    return runtime_.emplace(sakia::RuntimeOptions{.data_folder = folder_}).load(workshop);
  }

  sakia::App deploy() {
    unsetenv("SAKIA_TOKEN");
    options_ = {.server = server_.emplace(folder_).address(), .data_folder = folder_ / "data"};
    return client_.emplace(options_).deploy(workshop);
  }

  /// It runs until `release`.
  [[nodiscard]] sakia::Future block(const sakia::App& app,
                                    sakia::ResultHandler handler = {}) const {
    return app.call((folder_ / "go").string(), {.entry = "block", .on_result = std::move(handler)});
  }
  void release() const { std::ofstream{folder_ / "go"}.flush(); }

  std::atomic<int> heard_{0};  ///< Outlives the handlers.
  std::optional<sakia::Runtime> runtime_;
  std::optional<Server> server_;
  sakia::ClientOptions options_;
  std::optional<sakia::Client> client_;
};

class Anywhere : public Workshop, public testing::WithParamInterface<std::string> {
 protected:
  [[nodiscard]] sakia::Status status() const {
    return client_ ? client_->status() : runtime_->status();
  }

  sakia::App app_ = GetParam() == "server" ? deploy() : embed();
};

INSTANTIATE_TEST_SUITE_P(, Anywhere, testing::Values("embedded", "server"),
                         [](const auto& place) { return place.param; });

TEST_P(Anywhere, TakesEveryKindOfInput) {
  std::string large;
  large.resize(9'000'000, 'x');  // More than a client keeps in memory.
  for (std::size_t at = 0; at < large.size(); at += 1001) large[at] = static_cast<char>(at);
  std::ofstream{folder_ / "a.txt"} << "file,";
  std::ofstream{folder_ / "b.bin"} << large;
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  ASSERT_EQ(write(ends[1], "pipe,", 5), 5);
  close(ends[1]);

  const sakia::Result result = app_.call({"text,",
                                          std::string{"a\0b,", 4},
                                          Input::view("view,"),
                                          "",
                                          Input::descriptor(ends[0]),
                                          Input::file(folder_ / "a.txt"),
                                          Input::file(folder_ / "b.bin"),
                                          {"end", {.key = "c"}}})
                                   .get();
  EXPECT_EQ(close(ends[0]), 0);
  const std::string whole = std::string("text,a\0b,view,pipe,file,", 24) + large + "end";
  EXPECT_TRUE(result.text() == whole);
  const int fd = creat((folder_ / "out").c_str(), 0600);
  result.write_to(fd);
  close(fd);
  EXPECT_EQ(std::filesystem::file_size(folder_ / "out"), whole.size());

  EXPECT_EQ(app_.call().get().text(), "");
  EXPECT_EQ(app_.call(Input::value(21)).get().as<int>(), 21);
  EXPECT_REFUSAL(app_.call(Input::file(folder_ / "absent")), sakia::UsageError, "absent");
}

TEST_P(Anywhere, CarriesLabelsParamsAndIds) {
  const sakia::Time time{-5s};
  const sakia::Result result =
      app_.call({{"2", {.key = "\xff", .group = "g", .event_time = time}}, {"1", {.key = "a"}}})
          .get();
  const auto replies = result.replies();
  ASSERT_EQ(replies.size(), 2);
  EXPECT_EQ(replies[0].text(), "1");
  EXPECT_EQ(replies[0].event_time(), std::nullopt);
  EXPECT_EQ(replies[1].key(), "\xff");
  EXPECT_EQ(replies[1].group(), "g");
  EXPECT_EQ(replies[1].event_time(), time);

  const sakia::Params params{{"a&", "first"}, {"a&", "%= +\xff"}};
  EXPECT_EQ(app_.call("a&", {.entry = "param", .params = params}).get().text(), "%= +\xff");
  const sakia::Future named = app_.call({}, {.entry = "name"});
  EXPECT_EQ(named.get().text(), named.request_id());
  EXPECT_EQ(named.get().request_id(), named.request_id());
}

TEST_P(Anywhere, TellsHowARequestEnded) {
  const sakia::Future failing = app_.call("oops", {.entry = "fail"});
  EXPECT_EQ(failing.wait().state(), State::failed);
  EXPECT_THAT(failing.wait().error(), HasSubstr("Traceback"));
  EXPECT_REFUSAL(failing.get(), sakia::RequestError, "ValueError: oops");
  EXPECT_EQ(app_.call("absent", {.entry = "block", .timeout = 20ms}).wait().state(),
            State::timed_out);
  EXPECT_REFUSAL(app_.call({}, {.entry = "mirrr"}), sakia::UsageError, "did you mean \"mirror\"");

  const sakia::Future blocked = block(app_);
  EXPECT_FALSE(blocked.wait_for(0s) || blocked.wait_for(20ms));
  EXPECT_EQ(status().active_requests, 1);
  blocked.cancel();
  EXPECT_TRUE(eventually([&] { return blocked.wait_for(0s); }));
  EXPECT_EQ(blocked.wait().state(), State::cancelled);
  blocked.cancel();
}

TEST_P(Anywhere, DrainFiresBatchesAndWaitsForHandlers) {
  const auto slow = [this](const sakia::Result& result) {
    std::this_thread::sleep_for(50ms);
    heard_ += result.ok() ? 1 : 100;
  };
  app_.call((folder_ / "recorded").string(), {.entry = "gather", .on_result = slow});
  app_.drain();
  EXPECT_EQ(heard_, 1);
  EXPECT_TRUE(std::filesystem::exists(folder_ / "recorded"));
}

TEST_P(Anywhere, AHandlerMayCallButNotWait) {
  const sakia::Future blocked = block(app_);
  const auto handler = [&](const sakia::Result&) {
    EXPECT_REFUSAL(blocked.wait(), sakia::UsageError, "on_result");
    EXPECT_THROW(app_.drain(), sakia::UsageError);
    app_.call("next", {.on_result = [this](const sakia::Result&) { ++heard_; }});
    blocked.cancel();
    ++heard_;
  };
  app_.call("first", {.on_result = handler}).get();
  EXPECT_GE(heard_, 1);
  EXPECT_TRUE(eventually([&] { return heard_ == 2; }));
  EXPECT_EQ(blocked.wait().state(), State::cancelled);
}

TEST_P(Anywhere, FuturesOutliveTheirOwner) {
  const sakia::Future done = app_.call("kept");
  ASSERT_TRUE(done.wait_for(20s));
  const sakia::Future open = block(app_, [this](const sakia::Result&) { ++heard_; });
  runtime_.reset();
  client_.reset();
  EXPECT_EQ(heard_, 1);
  EXPECT_FALSE(open.wait().ok());
  EXPECT_EQ(done.get().text(), "kept");
  EXPECT_REFUSAL(app_.call(), sakia::Error, "has been destroyed");
}

class OnServer : public Workshop {
 protected:
  sakia::App app_ = deploy();
};

TEST_F(OnServer, FindsWhatAnotherClientMade) {
  const std::string id = app_.call("kept", {.idempotency_key = "k"}).request_id();
  const sakia::Client other{options_};
  EXPECT_EQ(other.find(id).get().text(), "kept");
  EXPECT_EQ(other.app("workshop").call("kept", {.idempotency_key = "k"}).request_id(), id);
  EXPECT_THROW(app_.call("else", {.idempotency_key = "k"}), sakia::UsageError);
  EXPECT_REFUSAL(other.find("0000000000000001-1"), sakia::UsageError, "0000000000000001-1");
  EXPECT_REFUSAL(other.app("absent"), sakia::UsageError, "absent");
  EXPECT_REFUSAL(client_->deploy(folder_), sakia::UsageError, "sakia.toml");
  EXPECT_REFUSAL(sakia::Client({.server = options_.server, .token = "wrong"}).status(),
                 sakia::UsageError, "refused the token");

  const sakia::Future blocked = block(app_);
  EXPECT_REFUSAL(app_.drain(20ms), sakia::Error, "its requests go on");
  release();
  EXPECT_EQ(blocked.get().text(), "released");
}

TEST_F(OnServer, ManyOpenFuturesShareAThreadAndAFewConnections) {
  const auto threads = entries_in("/proc/self/task");
  const auto descriptors = entries_in("/proc/self/fd");
  const auto count = [this](const sakia::Result&) { ++heard_; };
  constexpr int orders = 150;  // Each waits for an approval.
  std::vector<sakia::Future> futures;
  for (int i = 0; i < orders; ++i) {
    futures.push_back(app_.call("pizza", {.entry = "order", .on_result = count}));
  }
  EXPECT_EQ(app_.call("quick", {.on_result = count}).get().text(), "quick");
  EXPECT_EQ(heard_, 1);
  EXPECT_EQ(entries_in("/proc/self/task"), threads + 1);
  EXPECT_LT(entries_in("/proc/self/fd"), descriptors + 50);
  for (const sakia::Future& future : futures) future.cancel();
  for (const sakia::Future& future : futures) EXPECT_EQ(future.wait().state(), State::cancelled);
  EXPECT_EQ(heard_, orders + 1);
}

TEST_F(OnServer, CallsAndWaitsRideOutARestart) {
  const sakia::Future watched = block(app_, [this](const sakia::Result&) { ++heard_; });
  const sakia::Future plain = block(app_);
  const std::jthread waiter{[&] { EXPECT_EQ(plain.wait().error(), ""); }};
  server_->kill();
  EXPECT_FALSE(plain.wait_for(50ms));
  const std::jthread caller{[&] { EXPECT_EQ(app_.call("meanwhile").get().text(), "meanwhile"); }};
  server_->start();
  release();
  EXPECT_EQ(watched.get().text(), "released");
  EXPECT_EQ(plain.get().text(), "released");
  EXPECT_EQ(heard_, 1);
}

TEST_F(OnServer, WaitsPassADeadAndAFrozenAddressBy) {
  std::filesystem::create_directory(folder_ / "other");
  const Server frozen{folder_ / "other"};
  frozen.freeze();
  const std::string last = server_->address();
  server_->move_to("127.0.0.1:0");
  options_.server = server_->address() + "," + frozen.address() + "," + last;
  const sakia::Client client{options_};
  const sakia::App app = client.app("workshop");
  const sakia::Future plain = block(app);
  std::vector<sakia::Future> handled;
  for (int i = 0; i < 3; ++i) {
    handled.push_back(block(app, [this](const sakia::Result&) { ++heard_; }));
  }
  server_->move_to(last);
  release();
  for (const sakia::Future& one : handled) EXPECT_EQ(one.get().text(), "released");
  EXPECT_EQ(plain.get().text(), "released");
  EXPECT_TRUE(eventually([this] { return heard_ == 3; }));
}

TEST(Client, RefusesAnAddressWithoutTlsBesideOneWithIt) {
  const sakia::ClientOptions mixed{.server = "https://a.invalid:7254,b.invalid:7254"};
  EXPECT_REFUSAL(sakia::Client{mixed}, sakia::UsageError, "without TLS");
}

TEST_F(OnServer, PatienceEnds) {
  options_.patience = 100ms;
  const sakia::Client hasty{options_};
  const sakia::Future watched = block(hasty.app("workshop"), [](const sakia::Result&) {});
  const sakia::Future plain = block(hasty.app("workshop"));
  server_->kill();
  EXPECT_THAT(watched.wait().error(), HasSubstr("is not known here"));
  EXPECT_REFUSAL(plain.wait(), sakia::Error, "tried for 100ms");
  EXPECT_REFUSAL(eventually([&] { return plain.wait_for(1ms); }), sakia::Error, "tried for 100ms");

  server_->start();
  release();
  EXPECT_EQ(plain.get().text(), "released");
  EXPECT_EQ(hasty.find(watched.request_id()).get().text(), "released");
}

}  // namespace
