#pragma once

#include "core/limits.hpp"
#include "net/http/http_call.hpp"
#include "net/tcp_stream.hpp"

#include <span>
#include <string>

namespace sakia::impl {

/// Makes calls to one server, one at a time. Only the client's thread may use it. Times are by
/// `uptime`.
class ClientConnection : public HttpCall, private TcpStream::Owner {
 public:
  /// Starts to connect. Throws `Error`.
  ClientConnection(Loop& loop, const Upstream& upstream);
  ClientConnection(const ClientConnection&) = delete;

  /// When it is new or idle.
  void start(const Upstream& upstream, const CallHead& head, CallListener& listener);
  /// For `take_turn`. Moves about as much as fits in `buffer`.
  void advance(std::span<char> buffer);

  [[nodiscard]] bool is_idle() const { return state_ == State::idle && listener_ == nullptr; }
  [[nodiscard]] bool is_finished() const { return state_ == State::closed && listener_ == nullptr; }
  /// These two are for one that is idle.
  [[nodiscard]] Duration idle_since() const { return last_progress_; }
  void close() {
    state_ = State::closed;
    stream_.ask_for_turn();
  }

  void write(std::string_view piece) final;
  void end_body() final;
  [[nodiscard]] bool is_full() const final { return unsent_.size() - written_ >= window; }
  [[nodiscard]] CallFailure::Sent sent() const final;
  void resume() final { stream_.ask_for_turn(); }

 protected:
  ~ClientConnection() = default;

 private:
  enum class State { idle, head, body, closed };

  static constexpr std::size_t window = 128 * limits::kib;

  void release() final;

  // These return how many bytes they have moved.
  std::size_t send();
  std::size_t receive(std::span<char> buffer);

  void offer_room();
  void parse(std::string_view& input);
  void take(const ResponseHead& head);
  void on_connection_end();
  [[nodiscard]] Duration deadline() const;
  void on_deadline();
  void finish(bool can_go_on);
  void fail(const std::string& text, bool is_late = false);

  TcpStream stream_;
  ResponseParser parser_;
  State state_ = State::idle;
  CallListener* listener_ = nullptr;  ///< Null once the call is released.
  Duration connect_time_{};
  std::optional<Duration> silence_;
  std::optional<Duration> continue_time_;
  Duration last_progress_{};

  std::string unsent_;
  std::size_t written_ = 0;  ///< Of `unsent_`.
  bool is_head_request_ = false;
  bool is_chunked_ = false;
  std::uint64_t body_left_ = 0;  ///< Unless it is chunked.
  bool has_sent_ = false;
  bool has_whole_request_ = false;
  bool awaits_continue_ = false;
  bool owes_room_ = false;
  bool can_send_ = true;
  bool is_paused_ = false;
  int interims_ = 0;

  std::string unparsed_;
};

}  // namespace sakia::impl
