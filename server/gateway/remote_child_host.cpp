#include "server/gateway/remote_child_host.hpp"

#include "actors/requests/local_child_host.hpp"
#include "core/text.hpp"
#include "server/api/bodies.hpp"
#include "server/api/routes.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>

namespace sakia::impl {
namespace {

constexpr std::string_view child_query_keys =
    "app entry parent depth waits number retries version timeout";

/// How long a node may say nothing: for a wait of 5 s, or to store an input at 10 MB/s.
Duration silence_for(std::uint64_t body_size) {
  return std::chrono::seconds{7 + body_size / (10 * limits::mib)};
}

/// For any answer but a result's bytes.
Answer<RequestResult> read_child_answer(int status, const std::string& body) {
  const auto json = nlohmann::json::parse(body, nullptr, false);
  const auto text = [&](const char* key) {
    return json.is_object() && json.contains(key) && json[key].is_string()
               ? json[key].get<std::string>()
               : std::string{};
  };
  RequestResult result{parse_request_id(text("id")).value_or(RequestId{})};
  if (status / 100 == 2) return result;
  if (text("state") != "failed" && text("state") != "cancelled") {
    return Refusal{static_cast<Refusal::Kind>(status), text("detail")};
  }
  result.state = parse_state(text("state"));
  result.error = text("detail");
  return result;
}

Reply<RequestResult> with_id_to(Reply<RequestId> reply) {
  return [reply = std::move(reply)](Answer<RequestResult> answer) {
    if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
    reply(std::get<RequestResult>(answer).id);
  };
}

}  // namespace

class RemoteChildHost::Exchange final : private CallListener {
 public:
  Exchange(RemoteChildHost& host, Question question) : host_{host}, question_{std::move(question)} {
    question_.may_wait = question_.may_wait && host.waiting_ < most_open / 2;
    if (question_.may_wait) ++host_.waiting_;
  }

  /// `place` is its own in the host's list. It leaves that as it answers.
  void begin(std::list<Exchange>::iterator place) {
    place_ = place;
    const auto view = host_.nodes_.directory.view();
    const Member* holder =
        question_.about ? find_holder(*view, question_.app, *question_.about) : nullptr;
    is_at_holder_ = holder != nullptr;
    const auto node =
        is_at_holder_ ? *holder : host_.nodes_.directory.coordinator_of(question_.app);
    if (!node) return on_failure({.text = "the cluster has no coordinator that takes apps"});
    std::string fields = NodeCaller::fields_for(*node);
    if (const ObjectPtr& body = question_.body) {
      unsent_ = body->payload().bytes();
      head_ = encode_object_head(body->ref().key, body->ref().group, {}, unsent_.size());
      fields.append("Content-Type: ").append(objects_media_type) += "\r\n";
    }
    const std::string target = question_.target + (question_.may_wait ? "?wait=5s" : "");
    try {
      Upstream upstream = host_.nodes_.upstream_of(*node);
      upstream.silence = silence_for(unsent_.size());
      call_ = host_.client_.start(upstream,
                                  {.method = question_.method,
                                   .target = target,
                                   .fields = fields,
                                   .body_size = head_.size() + unsent_.size()},
                                  *this);
    } catch (const Error& error) {
      on_failure({.text = error.what()});
    }
  }

 private:
  void on_room() override {
    if (has_sent_all_) return;
    if (!head_.empty()) call_->write(std::exchange(head_, {}));
    while (!unsent_.empty() && !call_->is_full()) {
      const std::string_view piece = unsent_.substr(0, 64 * limits::kib);
      call_->write(piece);
      unsent_.remove_prefix(piece.size());
    }
    has_sent_all_ = unsent_.empty();
    if (has_sent_all_) call_->end_body();
  }

  void on_head(const ResponseHead& head) override {
    status_ = head.status;
    if (!has_result() || head.body_size.value_or(0) <= inline_size) return;
    try {
      room_ = host_.service_.child_host().scratch().lease(*head.body_size);
    } catch (const Error& error) {
      on_failure({.text = error.what()});
    }
  }

  void on_body(std::string_view piece) override {
    if (!room_) return void(received_ += piece);
    filled_ += piece.copy(room_->data() + filled_, piece.size());
  }

  void on_end() override {
    if (is_at_holder_ && status_ == static_cast<int>(Refusal::Kind::moved)) {
      question_.about.reset();
      received_.clear();
      return begin(place_);
    }
    if (!has_result()) return answer(read_child_answer(status_, received_));
    Payload bytes = room_ ? AppStore::seal(*std::exchange(room_, {}), filled_) : Payload{received_};
    RequestResult result{.state = RequestState::succeeded};
    result.replies.push_back(
        std::make_shared<StoredObject>(ObjectRef{}, std::move(bytes), nullptr));
    answer(std::move(result));
  }

  void on_failure(const CallFailure& failure) override {
    answer(Refusal{Refusal::Kind::unavailable,
                   "the app " + quote(question_.app) + " cannot be reached: " + failure.text});
  }

  [[nodiscard]] bool has_result() const {
    return status_ == 200 && std::string_view{question_.method} == "GET";
  }

  void answer(Answer<RequestResult> result) {
    RemoteChildHost& host = host_;
    const Reply<RequestResult> reply = std::move(question_.reply);
    if (question_.may_wait) --host.waiting_;
    host.open_.erase(place_);
    reply(std::move(result));
    host.open_queued();
  }

  RemoteChildHost& host_;
  Question question_;
  std::list<Exchange>::iterator place_;
  CallPtr call_;
  std::string head_;  ///< Of the object in the body, until it is sent.
  std::string_view unsent_;
  bool is_at_holder_ = false;
  bool has_sent_all_ = false;
  int status_ = 0;
  std::string received_;
  std::optional<Lease> room_;  ///< In place of that, for a large result.
  std::uint64_t filled_ = 0;
};

RemoteChildHost::RemoteChildHost(Loop& loop, Service& service, const Directory& directory,
                                 std::optional<TlsContext> tls)
    : service_{service}, client_{loop}, nodes_{directory, client_, std::move(tls)} {
  service_.reach_children_with(this);
}

RemoteChildHost::~RemoteChildHost() { service_.reach_children_with(nullptr); }

void RemoteChildHost::ask(Question question) {
  queued_.push_back(std::move(question));
  open_queued();
}

void RemoteChildHost::open_queued() {
  if (std::exchange(is_opening_, true)) return;
  while (!queued_.empty() && open_.size() < most_open) {
    const auto place = open_.emplace(open_.end(), *this, std::move(queued_.front()));
    queued_.pop_front();
    place->begin(place);
  }
  is_opening_ = false;
}

void RemoteChildHost::start(const ChildStart& start, Reply<RequestId> reply) {
  ask_for_child(start, start.call.input, std::move(reply));
}

void RemoteChildHost::find(const ChildStart& start, Reply<RequestId> reply) {
  ask_for_child(start, nullptr, std::move(reply));
}

void RemoteChildHost::ask_for_child(const ChildStart& start, ObjectPtr input,
                                    Reply<RequestId> reply) {
  const char* method = input ? "POST" : "GET";
  std::string target{child_start_path};
  target += "?app=" + percent_encoded(start.call.app);
  target += "&entry=" + percent_encoded(start.call.entry);
  target += "&parent=" + to_string(start.parent.request);
  target += "&depth=" + std::to_string(start.parent.depth);
  target += start.parent.waits ? "&waits=true" : "&waits=false";
  target += "&number=" + std::to_string(start.call.number);
  target += "&retries=" + std::to_string(start.call.retries);
  target += "&version=" + std::to_string(start.parent_version);
  if (start.timeout) target += "&timeout=" + std::to_string(start.timeout->count());
  ask({start.call.app, method, std::move(target), std::move(input), false,
       with_id_to(std::move(reply))});
}

void RemoteChildHost::find_caller(RequestId parent, Reply<RequestId> reply) {
  ask({nodes_.directory.app_of(parent).value_or(""), "GET",
       std::string{child_start_path} + "?parent=" + to_string(parent), nullptr, false,
       with_id_to(std::move(reply)), parent});
}

void RemoteChildHost::result(const std::string& app, RequestId id, bool may_wait,
                             Reply<RequestResult> reply) {
  ask({app.empty() ? nodes_.directory.app_of(id).value_or("") : app, "GET",
       "/v1/requests/" + to_string(id) + "/result", nullptr, may_wait, std::move(reply), id});
}

void RemoteChildHost::cancel(const std::string& app, RequestId id, Reply<Done> reply) {
  ask({app, "DELETE", "/v1/requests/" + to_string(id), nullptr, false,
       [reply = std::move(reply)](Answer<RequestResult> answer) {
         if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
         reply(Done{});
       },
       id});
}

std::optional<RequestId> parent_asked_for(const FoundRoute& found, const HttpRequest& request) {
  if (found.path != child_start_path || request.method != "GET") return std::nullopt;
  const Query query{found.query, child_query_keys};
  if (query.text("number")) return std::nullopt;
  return request_named(query.text("parent").value_or(""));
}

void serve_child_start(Service& service, std::string_view query_text, const HttpRequest& request,
                       const Responder& responder) {
  constexpr std::uint64_t most = std::numeric_limits<std::int64_t>::max();
  constexpr std::uint64_t most_retries = std::numeric_limits<std::uint32_t>::max();
  const Query query{query_text, child_query_keys};
  ChildStart start;
  start.call.app = query.text("app").value_or("");
  start.call.entry = query.text("entry").value_or("");
  start.call.number = query.number("number", 1, most).value_or(1);
  start.parent = {
      request_named(query.text("parent").value_or("")),
      static_cast<std::uint32_t>(query.number("depth", 1, most_child_depth).value_or(1)),
      query.flag("waits")};
  start.parent_version = query.number("version", 0, most).value_or(0);
  if (const auto timeout = query.number("timeout", 0, most)) start.timeout = Duration{*timeout};
  const auto retries =
      static_cast<std::uint32_t>(query.number("retries", 0, most_retries).value_or(0));

  LocalChildHost& host = service.child_host();
  if (request.method == "GET" && !query.text("number")) {
    if (!service.holds(start.parent.request)) refuse(app_has_moved(start.call.app));
    return host.answer_for_caller(start.parent.request, reply_to<RequestId>(responder, accepted));
  }
  if (request.method == "GET") return host.find(start, reply_to<RequestId>(responder, accepted));
  Answer<AdmittedInput> admitted = host.admit(start);
  if (const auto* refusal = std::get_if<Refusal>(&admitted)) {
    return responder.send(problem(*refusal));
  }
  responder.read_body(read_objects({request, query}, std::get<AdmittedInput>(std::move(admitted)),
                                   [&host, retries, responder](AdmittedInput input) {
                                     host.start(std::move(input), retries,
                                                reply_to<RequestId>(responder, accepted));
                                   }));
}

}  // namespace sakia::impl
