#pragma once

#include "actors/service/service.hpp"
#include "net/async/thread_pool.hpp"
#include "net/http/http_client.hpp"
#include "net/inbox.hpp"
#include "server/edge/origins.hpp"
#include "server/edge/settings.hpp"

#include <memory>
#include <string>
#include <unordered_map>
#include <utility>

namespace sakia::impl {

/// What all requests at the edge work with. It lives on the edge's loop.
struct EdgeContext {
  /// `given` must outlive it. Throws `UsageError` for wrong settings.
  EdgeContext(Loop& loop, Service& given, EdgeSettings its_settings)
      : service{given},
        settings{std::move(its_settings)},
        inbox{std::make_shared<Inbox>(loop)},
        client{loop} {}

  Service& service;
  const EdgeSettings settings;
  const std::shared_ptr<Inbox> inbox;
  HttpClient client;
  Origins origins{settings, client, inbox};
  ThreadPool decoders{1};
  /// Each replay that runs holds a copy of its app's.
  std::unordered_map<std::string, std::shared_ptr<const void>> replays_by_app;
};

/// What the public are told of a refusal.
inline int public_status(const Refusal& refusal) {
  using enum Refusal::Kind;
  if (refusal.kind == overloaded) return 503;
  return refusal.kind == invalid || refusal.kind == conflict ? 502 : static_cast<int>(refusal.kind);
}

}  // namespace sakia::impl
