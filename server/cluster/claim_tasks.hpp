#pragma once

#include "net/async/strand.hpp"
#include "server/cluster/node_directory.hpp"

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <utility>

namespace sakia::impl {

/// Runs the coroutines that make and release a controller's claims, and logs each new trouble once.
/// It lives on the loop.
class ClaimTasks {
 public:
  /// `on_failed` gets the app, and what to tell a user.
  using OnFailed = std::function<void(const std::string& app, const std::string& trouble)>;

  ClaimTasks(Strand& strand, NodeDirectory& directory, OnFailed on_failed)
      : strand_{strand}, directory_{directory}, on_failed_{std::move(on_failed)} {}

  /// Its end asks for the next step. `verb` goes into "cannot VERB the app".
  void start(const std::string& app, const char* verb, Async<> coroutine);
  void forget_trouble(const std::string& app) { troubles_.erase(app); }

  Async<> until_idle();
  /// From now on it logs nothing.
  void begin_stop() { is_stopping_ = true; }
  /// Any thread may read it.
  [[nodiscard]] const std::atomic<bool>& is_stopping() const { return is_stopping_; }

 private:
  Async<> run(std::string app, const char* verb, Async<> coroutine);

  Strand& strand_;
  NodeDirectory& directory_;
  const OnFailed on_failed_;
  std::map<std::string, std::string> troubles_;  ///< The last of each app.
  std::size_t open_ = 0;
  std::atomic<bool> is_stopping_{false};
};

}  // namespace sakia::impl
