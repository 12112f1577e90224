// The simulation's processes, and the messages between them.
#pragma once

#include "tests/simulation/agenda.hpp"

#include <memory>
#include <optional>
#include <set>
#include <utility>

namespace sakia::impl::sim::partitions {

using Job = std::function<void()>;

/// A process on a machine with a clock of its own. It must outlive the agenda's jobs, dead or not.
class Host {
 public:
  Host(Agenda& agenda, std::size_t its_machine) : machine{its_machine}, agenda_{agenda} {}
  Host(const Host&) = delete;
  ~Host() = default;

  [[nodiscard]] Duration uptime() const {
    const Duration age = agenda_.now - born_at_;
    return offset_ + age + age * haste_ / million;
  }

  /// `delay` is by its own clock. The job waits while it is frozen, and is dropped if it is dead.
  void after(Duration delay, Job job) {
    at(agenda_.now + delay * million / (million + haste_) + 2ns, std::move(job));
  }
  void at(Time time, Job job) {
    agenda_.at(time, [this, job = std::move(job)]() mutable {
      if (is_dead) return;
      if (agenda_.now >= frozen_until) return job();
      ++agenda_.seen["jobs held up by a freeze"];
      at(frozen_until, std::move(job));
    });
  }

  const std::size_t machine;
  bool is_dead = false;
  Time frozen_until;
  std::uint64_t messages = 0;  ///< Sent or received.

 private:
  static constexpr std::int64_t million = 1'000'000;

  Agenda& agenda_;
  const Time born_at_ = agenda_.now;
  const Duration offset_ = 1h + agenda_.up_to(1h);
  /// In millionths. The product allows for 1% between two clocks.
  const std::int64_t haste_ = static_cast<std::int64_t>(agenda_.below(9000));
};

class Network {
 public:
  using Link = std::pair<std::size_t, std::size_t>;  ///< Of two machines, the lesser first.

  /// After so long, a caller takes its question as unanswered. It may yet be acted on.
  static constexpr Duration patience = 1s;

  explicit Network(Agenda& agenda) : agenda_{agenda} {}

  void send(Host& from, Host& to, std::string_view kind, Job job) {
    ++sent[kind];
    ++from.messages;
    agenda_.note(kind);
    if (to.is_dead) return void(++agenda_.seen["messages to a dead node"]);
    if (cuts.contains(std::minmax(from.machine, to.machine))) {
      return void(++agenda_.seen["messages on a cut link"]);
    }
    if (is_rough && agenda_.one_in(200)) return void(++agenda_.seen["lost messages"]);
    const bool is_late = is_rough && agenda_.one_in(100);
    if (is_late) ++agenda_.seen["late messages"];
    ++to.messages;
    const Duration longest = !is_late ? 400us : agenda_.one_in(4) ? 4s : Duration{300ms};
    to.at(agenda_.now + 100us + agenda_.up_to(longest), std::move(job));
  }

  /// `serve` runs at `to`, and gets a function to answer with. `done` is called once.
  template <class T, class Serve>
  void ask(Host& from, Host& to, std::string_view kind, Serve serve,
           std::function<void(std::optional<T>)> done, Duration timeout = patience) {
    const auto waiting = std::make_shared<std::function<void(std::optional<T>)>>(std::move(done));
    const auto finish = [waiting](std::optional<T> answer) {
      if (*waiting) std::exchange(*waiting, nullptr)(std::move(answer));
    };
    from.after(timeout, [finish] { finish(std::nullopt); });
    send(from, to, kind, [this, &from, &to, kind, serve, finish] {
      serve([this, &from, &to, kind, finish](T answer) {
        send(to, from, kind, [finish, answer = std::move(answer)] { finish(answer); });
      });
    });
  }

  /// The same, where `act` gives the answer at once.
  template <class Act, class Done>
  void call(Host& from, Host& to, std::string_view kind, Act act, Done done) {
    ask<decltype(act())>(
        from, to, kind, [act](const auto& answer) { answer(act()); }, std::move(done));
  }

  bool is_rough = false;  ///< Messages are lost, late and out of order.
  std::multiset<Link> cuts;
  std::map<std::string_view, std::uint64_t> sent;  ///< By kind. An answer has its question's.

 private:
  Agenda& agenda_;
};

}  // namespace sakia::impl::sim::partitions
