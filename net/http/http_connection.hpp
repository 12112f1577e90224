#pragma once

#include "net/http/request_parser.hpp"
#include "net/http/responder.hpp"
#include "net/http/response_writer.hpp"
#include "net/tcp_stream.hpp"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace sakia::impl {

/// What a server's connections share. Times are by `uptime`.
struct HttpContext {
  /// The most that one connection reads or writes before the others have their turn.
  static constexpr std::size_t slice_size = 128 * limits::kib;

  Loop& loop;
  std::optional<TlsContext> tls;
  HttpLimits limits;
  HttpHandler& handler;
  std::shared_ptr<Mailbox> mailbox;
  Duration now{};
  bool is_stopping = false;
  std::map<int, std::uint64_t> responses;  ///< By status.
  std::vector<char> buffer = std::vector<char>(slice_size);
};

/// A connection on its way to another server, with a request that no handler has begun on.
struct MovingConnection {
  TcpStream::Detached stream;
  std::string unparsed;  ///< From the start of that request.
  std::uint32_t moves = 0;
};

/// Serves one client's requests, one at a time. Only the server's thread may use it.
class HttpConnection : private TcpStream::Owner {
 public:
  /// With a `refusal`, that is the answer to its first request.
  HttpConnection(Fd socket, HttpContext& context, std::optional<HttpError> refusal);
  HttpConnection(MovingConnection moving, HttpContext& context);
  HttpConnection(const HttpConnection&) = delete;

  // Call `ask_for_turn` after each of these.
  void take(HttpResponse response);
  void take(std::unique_ptr<BodyReader> reader);
  void take(Mailbox::Resume /*unused*/) {}
  void take(const Mailbox::Interim& interim);
  /// Refuses what is not answered yet, and closes once all is sent.
  void stop();

  void ask_for_turn() { stream_.ask_for_turn(); }

  /// For `Responder::move_to`.
  bool move_to(std::size_t sibling);

 protected:
  ~HttpConnection() { close(); }
  /// The last call of its last turn. It may destroy the connection.
  virtual void on_closed() = 0;
  /// Whether that server will take it. If so, `on_moved` follows in this turn.
  virtual bool reserve(std::size_t sibling) = 0;
  /// In place of `on_closed`.
  virtual void on_moved(MovingConnection moving) = 0;

 private:
  enum class State {
    idle,       ///< Between requests.
    head,       ///< Also before its first.
    waiting,    ///< For the handler.
    body,       ///< Without a reader, it is discarded.
    writing,    ///< Then `after_writing_`.
    lingering,  ///< Discards what comes, since closing on unread bytes would lose the response.
    moving,     ///< To another server, at the end of this turn.
    closed,
  };

  void take_turn() final;
  void on_deadline();

  // These return false if they must wait.
  bool advance();
  bool step();
  bool receive();
  bool write();
  bool write_interims();
  bool linger();

  /// Returns `must_wait`. While it waits for a reader or a source, the client has no deadline.
  bool stalls(bool must_wait);
  void notice_departure();
  void parse_head(std::string_view& input);
  void parse_body(std::string_view& input);
  /// Runs the handler's code, and answers with what that throws.
  template <class Call>
  void guarded(Call call);
  /// Answers, and reads no further request.
  void refuse(const HttpError& error);
  void enter(State state);
  void set_deadline(Duration from_now);
  void count_progress(std::size_t size);
  [[nodiscard]] bool is_taken_over(const HttpResponse& response);
  void end_sending();
  void abandon();
  void close();

  TcpStream stream_;
  const std::string client_ = peer_host_of(stream_.fd());
  HttpContext& context_;
  std::optional<HttpError> refusal_;
  RequestParser parser_;
  ResponseWriter writer_;
  State state_ = State::head;
  State after_writing_ = State::idle;
  Duration deadline_ = Duration::max();
  Duration linger_end_{};
  std::uint64_t progress_ = 0;  ///< Bytes since the deadline was set.
  std::size_t moved_ = 0;       ///< Bytes in this turn.

  std::string interims_;  ///< Not written yet. They go before all that `writer_` has.
  std::string unparsed_;
  bool must_parse_ = false;  ///< The parser may get on without more input.
  bool is_stalled_ = false;  ///< By the reader or the source.

  std::shared_ptr<Exchange> exchange_;
  std::shared_ptr<Exchange> sent_exchange_;  ///< Whose `sender` it is.
  std::unique_ptr<BodyReader> reader_;
  ResponseWriter::Framing framing_;
  bool expects_continue_ = false;
  bool has_small_body_ = false;
  bool is_in_on_request_ = false;
  std::uint32_t moves_ = 0;  ///< Of the request that is next, or in `on_request`.
};

}  // namespace sakia::impl
