#include "cli/remote/events.hpp"

#include "cli/console.hpp"
#include "core/text.hpp"

#include <boost/beast/core/detail/base64.hpp>

#include <chrono>
#include <string_view>
#include <thread>
#include <utility>
#include <variant>

namespace sakia::impl::remote {
namespace {

/// Reads server-sent events as a Sakia server writes them, and prints each.
class EventPrinter final : public BodySink {
 public:
  void restart() override {
    unread_.clear();
    has_heard = false;
  }

  void take(std::string_view bytes) override {
    has_heard = true;
    std::string_view rest = unread_ += bytes;
    for (std::size_t end = 0; (end = rest.find("\n\n")) != std::string_view::npos;) {
      read(rest.substr(0, end));
      rest.remove_prefix(end + 2);
    }
    unread_.erase(0, unread_.size() - rest.size());
  }

  std::string last_id;
  bool has_heard = false;
  bool has_ended = false;

 private:
  void read(std::string_view lines) {
    std::string_view type;
    std::string data;
    while (!lines.empty()) {
      std::string_view value = take_until(lines, '\n');
      const std::string_view name = take_until(value, ':');
      if (value.starts_with(' ')) value.remove_prefix(1);
      if (name == "id") last_id = value;
      if (name == "event") type = value;
      if (name == "data") data.append(value) += '\n';
    }
    if (data.empty()) return;
    data.pop_back();
    show(type, data);
  }

  void show(std::string_view type, const std::string& data) {
    if (type.empty()) return print(data);
    if (type == "base64") {
      namespace base64 = boost::beast::detail::base64;
      std::string bytes(data.size(), '\0');
      bytes.resize(base64::decode(bytes.data(), data.data(), data.size()).first);
      return print(bytes);
    }
    if (std::exchange(is_in_line_, false)) console().print("\n");
    const Json facts = Json::parse(data);
    if (type == "end") {
      has_ended = true;
    } else if (type == "gap") {
      console().report("the server no longer has " + counted(facts["missed"].count(), "event") +
                       " from here");
    } else if (type == "reset" && facts["function"]) {
      console().report(describe_reset(facts["function"].text(), facts["attempt"].count()));
    } else if (type == "reset") {
      console().report("reset: the server has lost what was published so far");
    }
  }

  void print(std::string_view bytes) {
    console().print(bytes);
    if (!bytes.empty()) is_in_line_ = bytes.back() != '\n';
  }

  std::string unread_;
  bool is_in_line_ = false;
};

}  // namespace

void follow_events(CommandContext& command, const std::string& id) {
  EventPrinter printer;
  for (ReconnectPolicy patience = command.connection.patience(); !printer.has_ended;) {
    Exchange exchange{.method = "GET", .target = {"requests", id, "events"}, .sink = &printer};
    if (!printer.last_id.empty()) exchange.headers.push_back("Last-Event-ID: " + printer.last_id);
    // A stream that broke off was alive until now, however long ago the last failure was.
    ReconnectPolicy fresh = command.connection.patience();
    const auto tried = command.connection.attempt(exchange, printer.has_heard ? fresh : patience);
    if (printer.has_heard) patience = command.connection.patience();
    if (const auto* pause = std::get_if<Duration>(&tried)) {
      std::this_thread::sleep_for(*pause);
      continue;
    }
    std::get<Response>(tried).checked();
    if (!printer.has_ended) std::this_thread::sleep_for(std::chrono::milliseconds{100});
  }
}

}  // namespace sakia::impl::remote
