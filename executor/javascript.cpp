#include "executor/javascript.hpp"

#include <sakia/error.hpp>
#include "core/clock.hpp"
#include "core/text.hpp"
#include "executor/process_start.hpp"
#include "executor/processes.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace sakia::impl {
namespace {

/// A start takes a core for long, so it waits until the call that took the last spare is over.
constexpr Duration spare_delay = std::chrono::milliseconds{20};

/// A name for the search of `PATH`, or a path.
std::string node_program(const Setup& setup) {
  if (setup.node.find('/') == std::string::npos) return setup.node;
  return (std::filesystem::path{setup.folder} / setup.node).lexically_normal();
}

}  // namespace

NodeSpare::NodeSpare(const Setup& setup, ExecChildren& children)
    : setup_{setup}, children_{children} {
  spare_ = start();
  const auto answer = children_.await_answer(*spare_);
  if (answer && answer->kind == Packet::Kind::loaded) return;
  if (answer) throw Error{answer->text};
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(*spare_, &status, 0));
  throw Error{setup.node_origin + "Node.js (" + quote(node_program(setup)) + ") " +
              describe_end(status) + " before it had loaded the code"};
}

pid_t NodeSpare::start_executor(const Packet& spawn) {
  due_ = uptime() + spare_delay;
  // One that has just died is left to the zygote's reaping.
  if (const auto spare = std::exchange(spare_, {}); spare && children_.hand_over(*spare, spawn))
    return *spare;
  const pid_t process = start();
  // If this one is gone too, its end says why.
  children_.hand_over(process, spawn);
  return process;
}

int NodeSpare::replenish() {
  if (!due_) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(*due_ - uptime());
  if (left.count() > 0) return static_cast<int>(left.count());
  due_.reset();
  try {
    spare_ = start();
  } catch (const Error&) {
    // The next `start_executor` tries again, and has somebody to tell.
  }
  return -1;
}

pid_t NodeSpare::start() {
  return children_.start([this] {
    enter_folder(setup_);
    const std::string program = node_program(setup_);
    ::execlp(program.c_str(), program.c_str(), setup_.node_script.c_str(), nullptr);
    const std::string reason = std::generic_category().message(errno);
    throw Error{setup_.node_origin + "cannot start Node.js (" + quote(program) + "): " + reason +
                "; install version 18 or later, or set \"node\" to its path"};
  });
}

}  // namespace sakia::impl
