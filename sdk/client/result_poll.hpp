#pragma once

#include "buckets/outcome.hpp"
#include "net/http/object_stream.hpp"
#include "sdk/client/exchange.hpp"
#include "sdk/client/spool.hpp"

#include <optional>
#include <string>
#include <vector>

namespace sakia::impl::remote {

/// One question for a request's result, and the replies that it brings. Those that are too many for
/// memory are mapped from a file with no name. Not thread-safe.
class ResultPoll final : BodySink, ObjectSink {
 public:
  ResultPoll(const std::string& request, Duration hold);
  ResultPoll(const ResultPoll&) = delete;
  ResultPoll& operator=(const ResultPoll&) = delete;

  [[nodiscard]] const Exchange& exchange() const { return exchange_; }
  /// None while the request runs. Throws if the response is not about its end. Called once.
  std::optional<Outcome> outcome(const Response& response);

 private:
  struct Reply {
    ObjectHead head;
    std::string bytes;
    std::optional<std::uint64_t> offset;  ///< In the spool, if it is there.
  };

  void restart() override;
  void take(std::string_view bytes) override { parser_->feed(bytes); }
  void begin_object(ObjectHead head) override;
  void append(std::string_view bytes) override;
  void end_object() override {}

  Exchange exchange_;
  std::optional<ObjectStreamParser> parser_;
  std::vector<Reply> replies_;
  std::uint64_t in_memory_ = 0;
  Spool spool_;
};

}  // namespace sakia::impl::remote
