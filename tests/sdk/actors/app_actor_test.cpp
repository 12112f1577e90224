// An app as an actor of a program's own system.
#include "tests/sdk/client/server.hpp"
#include "tests/sdk/runtime/support.hpp"

#include <sakia/app_actor.hpp>
#include <sakia/client.hpp>

#include <caf/actor_system_config.hpp>
#include <caf/scoped_actor.hpp>

namespace {

class AppActors : public InFolder {
 protected:
  static sakia::Workflow workflow() {
    sakia::Workflow flow{"served"};
    flow.function<echo>("echo");
    flow.function("divide", [](Context& ctx, std::span<const int> numbers) {
      if (numbers[1] == 0) throw sakia::Fatal{"by zero"};
      ctx.reply_value(numbers[0] / numbers[1]);
    });
    flow.function("hang", [](Context& ctx) {
      while (!ctx.cancelled()) std::this_thread::sleep_for(1ms);
    });
    return flow;
  }

  /// The answer, or else the error, as text.
  template <class Out>
  std::string ask(const auto& actor, const auto&... message) {
    std::string said;
    self_->request(actor, 60s, message...)
        .receive([&](const Out& answer) { said = text_of(answer); },
                 [&](const caf::error& error) { said = system_.render(error); });
    return said;
  }

  static std::string text_of(const std::string& text) { return text; }
  static std::string text_of(int number) { return std::to_string(number); }
  static std::string text_of(const sakia::Result& result) {
    return result.ok() ? result.text() : result.error();
  }

  std::optional<sakia::Runtime> runtime_{sakia::RuntimeOptions{.data_folder = folder_}};
  sakia::App app_ = runtime_->load(workflow());
  caf::actor_system_config config_;
  caf::actor_system system_{config_};
  caf::scoped_actor self_{system_};
};

TEST_F(AppActors, AnswersTextValuesAndWholeCalls) {
  const auto echoes = sakia::spawn_app_actor(system_, app_);
  EXPECT_EQ(ask<std::string>(echoes, std::string{"hello"}), "hello");
  EXPECT_EQ(ask<sakia::Result>(echoes, sakia::AppCall{{"a", "b"}}), "ab");
  const sakia::AppActor<int, int, int> divides =
      sakia::spawn_app_actor<int, int, int>(system_, app_, {.entry = "divide"});
  EXPECT_EQ(ask<int>(divides, 42, 6), "7");
  EXPECT_THAT(ask<int>(divides, 1, 0), AllOf(HasSubstr("runtime_error"), HasSubstr("by zero")));
  EXPECT_THAT(ask<sakia::Result>(echoes, sakia::AppCall{{}, {.entry = "nope"}}), HasSubstr("nope"));
  const auto late = sakia::spawn_app_actor(system_, app_, {.entry = "hang", .timeout = 10ms});
  EXPECT_THAT(ask<std::string>(late, std::string{}), HasSubstr("request_timeout"));
  EXPECT_REFUSAL(sakia::spawn_app_actor(system_, app_, {.idempotency_key = "k"}), sakia::UsageError,
                 "idempotency_key");
  runtime_.reset();
  EXPECT_THAT(ask<int>(divides, 1, 1), HasSubstr("runtime_error"));
}

TEST_F(AppActors, CallsRunSideBySideAndAnExitCancelsThem) {
  const auto actor = sakia::spawn_app_actor(system_, app_);
  auto hanging = self_->request(actor, 60s, sakia::AppCall{{}, {.entry = "hang"}});
  EXPECT_EQ(ask<std::string>(actor, std::string{"meanwhile"}), "meanwhile");
  self_->send_exit(actor, caf::exit_reason::user_shutdown);
  hanging.receive(
      [](const sakia::Result&) { ADD_FAILURE(); },
      [](const caf::error& error) { EXPECT_EQ(error, caf::sec::request_receiver_down); });
  EXPECT_TRUE(eventually([&] { return runtime_->status().active_requests == 0; }));
}

TEST_F(AppActors, ACallOutlivesTheLastHandle) {
  EXPECT_EQ(ask<std::string>(sakia::spawn_app_actor(system_, app_), std::string{"x"}), "x");
  auto answer = self_->request(sakia::spawn_app_actor(system_, app_), 60s, std::string{"y"});
  answer.receive([](const std::string& text) { EXPECT_EQ(text, "y"); },
                 [](const caf::error&) { ADD_FAILURE(); });
}

TEST_F(AppActors, ServeAnAppOnAServerAlike) {
  Server server{folder_};
  unsetenv("SAKIA_TOKEN");
  std::optional<sakia::Client> client{
      sakia::ClientOptions{.server = server.address(), .data_folder = folder_ / "data"}};
  const sakia::App app = client->deploy(SAKIA_SOURCE_DIR "/tests/support/apps/workshop");
  const auto mirror = sakia::spawn_app_actor(system_, app);
  const std::string gate = folder_ / "gate";
  const sakia::AppCall blocked{{gate}, {.entry = "block"}};
  const auto is_active = [&] { return client->status().active_requests > 0; };

  EXPECT_EQ(ask<std::string>(mirror, std::string{"hello"}), "hello");
  EXPECT_EQ(ask<int>(sakia::spawn_app_actor<int, int>(system_, app), 7), "7");
  EXPECT_THAT(ask<std::string>(sakia::spawn_app_actor(system_, app, {.entry = "fail"}), gate),
              AllOf(HasSubstr("runtime_error"), HasSubstr("ValueError")));
  EXPECT_THAT(ask<sakia::Result>(mirror, sakia::AppCall{{}, {.entry = "nope"}}), HasSubstr("nope"));
  const auto late = sakia::spawn_app_actor(system_, app, {.entry = "block", .timeout = 10ms});
  EXPECT_THAT(ask<std::string>(late, gate), HasSubstr("request_timeout"));

  const auto stopped = sakia::spawn_app_actor(system_, app);
  self_->anon_send(stopped, blocked);
  ASSERT_TRUE(eventually(is_active));
  self_->send_exit(stopped, caf::exit_reason::user_shutdown);
  ASSERT_TRUE(eventually([&] { return !is_active(); }));

  auto orphaned = self_->request(mirror, 60s, blocked);
  EXPECT_EQ(ask<std::string>(mirror, std::string{"meanwhile"}), "meanwhile");
  client.reset();
  orphaned.receive(
      [](const sakia::Result& result) { EXPECT_THAT(result.error(), HasSubstr("destroyed")); },
      [](const caf::error&) { ADD_FAILURE(); });
  EXPECT_THAT(ask<std::string>(mirror, gate), HasSubstr("destroyed"));
}

}  // namespace
