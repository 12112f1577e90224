#pragma once

#include "net/http/proxy_call.hpp"
#include "server/edge/origins.hpp"

namespace sakia::impl {

/// One request to an app's origin. It is tried again if that can do no harm.
class OriginCall final : public ProxyCall {
 public:
  struct Handlers {
    std::function<void(HttpResponse)> on_response;
    std::function<void(int status, const std::string& cause)> on_failure;
    std::function<void()> on_over;
  };
  struct Terms {
    OriginUrl origin;
    std::string site;
    bool is_repeatable = false;
    std::optional<std::uint64_t> most_gathered;  ///< None: the response streams.
    bool passes_interims = true;
  };

  OriginCall(Origins& origins, Terms terms, ProxiedRequest request, Responder responder,
             Handlers handlers);

 private:
  void on_ready() override;
  void on_setback(const CallFailure& failure) override;
  void on_turned_down(int status) override;
  [[nodiscard]] bool passes(const ResponseHead& head) override { return head.status != 421; }
  void on_response(const ResponseHead& head, HttpResponse response) override;
  [[nodiscard]] bool passes_interims() const override { return terms_.passes_interims; }
  void on_over() override { handlers_.on_over(); }

  void try_preferred();
  void fail(int status, const std::string& cause);

  Origins& origins_;
  const Terms terms_;
  const Handlers handlers_;
  std::shared_ptr<Origins::Place> place_;
  std::size_t address_ = 0;  ///< `Place::preferred`, at the last try.
  int tries_ = 0;
};

}  // namespace sakia::impl
