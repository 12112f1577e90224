#pragma once

#include <sakia/workflow.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>

using namespace std::chrono_literals;
using sakia::Context;
using testing::ElementsAre;
using testing::HasSubstr;
using State = sakia::Result::State;

/// Expects `statement` to throw a `Type` whose text has `part`.
#define EXPECT_REFUSAL(statement, Type, part) \
  EXPECT_THAT([&] { static_cast<void>(statement); }, testing::ThrowsMessage<Type>(HasSubstr(part)))

/// A test with a folder of its own.
class InFolder : public testing::Test {
 protected:
  InFolder() {
    std::string pattern = testing::TempDir() + "sakia-library-XXXXXX";
    folder_ = mkdtemp(pattern.data());
  }
  ~InFolder() override { std::filesystem::remove_all(folder_); }

  std::filesystem::path folder_;
};

/// Whether `condition` comes to hold within a generous time.
template <class Condition>
bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

/// Replies with its inputs, in their order.
inline void echo(Context& ctx) {
  for (const sakia::Object& input : ctx.inputs()) ctx.reply(input);
}
