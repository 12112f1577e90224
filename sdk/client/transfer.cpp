#include "sdk/client/transfer.hpp"

#include "core/clock.hpp"
#include "core/limits.hpp"
#include "net/http/object_stream.hpp"
#include "sdk/client/upload.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

namespace sakia::impl::remote {
namespace {

using namespace std::chrono_literals;

constexpr long buffer_size = 256 * limits::kib;
constexpr std::size_t largest_json = 256 * limits::mib;
/// A node that stands still for so long has also lost its place in its cluster.
constexpr Duration probe_time = 5s;

}  // namespace

Transfer::Transfer() : handle_{curl_easy_init(), curl_easy_cleanup} {
  if (!handle_) throw Error{"cannot start libcurl"};
}

std::string Transfer::aim(const Endpoint& endpoint, const std::string& path) {
  endpoint_ = &endpoint;
  body_.clear();
  received_ = 0;
  thrown_ = nullptr;
  curl_easy_reset(handle());
  headers_.reset();

  set(CURLOPT_URL, (endpoint.url() + path).c_str());
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  if (endpoint.is_loopback()) set(CURLOPT_PROXY, "");
  if (!endpoint.ca_file().empty()) {
    set(CURLOPT_CAINFO, endpoint.ca_file().c_str());
    set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_ERRORBUFFER, cause_.data());

  const Credentials credentials = endpoint.credentials();
  if (!credentials.host.empty()) {
    connect_to_.reset(curl_slist_append(nullptr, ("::" + credentials.host + ":").c_str()));
    if (!connect_to_) throw std::bad_alloc{};
    set(CURLOPT_CONNECT_TO, connect_to_.get());
  }
  return credentials.token;
}

std::optional<TransientFailure> Transfer::probe(const Endpoint& endpoint) {
  aim(endpoint, "/healthz");
  const curl_write_callback discard = [](char*, std::size_t, std::size_t size, void*) {
    return size;
  };
  set(CURLOPT_WRITEFUNCTION, discard);
  set(CURLOPT_TIMEOUT, long{probe_time / 1s});
  const CURLcode code = curl_easy_perform(handle());
  if (code == CURLE_OK) return std::nullopt;
  TransientFailure failure = setback_of(code);
  if (failure.kind != TransientFailure::Kind::hang_up) return failure;
  return TransientFailure{
      TransientFailure::Kind::unreachable,
      "cannot reach the server at " + endpoint.url() + ": it does not answer: " + cause_.data()};
}

void Transfer::prepare(const Endpoint& endpoint, const Exchange& exchange, IsAlive is_alive) {
  token_ = aim(endpoint, exchange.target.text());
  exchange_ = &exchange;
  // On a connection that it has kept, curl repeats a call that got no answer.
  if (!exchange.is_repeatable) set(CURLOPT_FRESH_CONNECT, 1L);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_CONNECTTIMEOUT, long{limits::connect_time / 1s});
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, long{(limits::server_silence + exchange.hold) / 1s});
  set(CURLOPT_BUFFERSIZE, buffer_size);
  set(CURLOPT_WRITEFUNCTION, &on_write);
  set(CURLOPT_WRITEDATA, this);
  is_alive_ = std::move(is_alive);
  moved_ = 0;
  quiet_since_ = uptime();
  set(CURLOPT_XFERINFOFUNCTION, &on_progress);
  set(CURLOPT_XFERINFODATA, this);
  set(CURLOPT_NOPROGRESS, is_alive_ ? 0L : 1L);

  if (!token_.empty()) add_header("Authorization: Bearer " + token_);
  for (const std::string& line : exchange.headers) add_header(line);
  if (exchange.method != "GET" && exchange.method != "DELETE") set_body();
  set(CURLOPT_CUSTOMREQUEST, std::string{exchange.method}.c_str());
  set(CURLOPT_HTTPHEADER, headers_.get());
  if (exchange.sink != nullptr) exchange.sink->restart();
}

void Transfer::add_header(const std::string& line) {
  curl_slist* list = curl_slist_append(headers_.get(), line.c_str());
  if (list == nullptr) throw std::bad_alloc{};
  if (!headers_) headers_.reset(list);
}

void Transfer::set_body() {
  set(CURLOPT_POST, 1L);
  Upload* upload = exchange_->upload;
  if (upload == nullptr) {
    add_header(exchange_->body.empty() ? "Content-Type:" : "Content-Type: " + exchange_->body_type);
    set(CURLOPT_POSTFIELDS, exchange_->body.c_str());
    return;
  }
  upload->rewind();
  add_header("Content-Type: " + std::string{objects_media_type});
  set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(upload->size()));
  set(CURLOPT_UPLOAD_BUFFERSIZE, buffer_size);
  set(CURLOPT_READFUNCTION, &on_read);
  set(CURLOPT_READDATA, this);
  set(CURLOPT_SEEKFUNCTION, &on_seek);
  set(CURLOPT_SEEKDATA, this);
}

long Transfer::status() const {
  long status = 0;
  curl_easy_getinfo(handle(), CURLINFO_RESPONSE_CODE, &status);
  return status;
}

std::variant<Response, TransientFailure> Transfer::conclude(CURLcode code) {
  if (thrown_) std::rethrow_exception(thrown_);
  if (code != CURLE_OK) return setback_of(code);

  const Response response{status(), Json::parse(body_)};
  const bool has_body = !std::exchange(body_, {}).empty();
  if (response.status == 401) return token_refusal();
  const bool succeeded = response.status / 100 == 2;
  if (succeeded ? has_body && !response.json : !response.json["detail"]) return foreign_answer();
  if (succeeded) return response;
  using enum TransientFailure::Kind;
  const std::string detail = response.json["detail"].text();
  curl_off_t pause = 0;
  curl_easy_getinfo(handle(), CURLINFO_RETRY_AFTER, &pause);
  if (pause <= 0 && response.status == 421) return TransientFailure{unfit, detail};
  if (pause <= 0) return response;
  if (response.json["in_doubt"].flag() && !exchange_->is_repeatable) return response;
  return TransientFailure{response.status == 429 ? overloaded : busy, detail,
                          std::chrono::seconds{std::min<curl_off_t>(pause, limits::duration / 1s)}};
}

TransientFailure Transfer::token_refusal() const {
  using enum TransientFailure::Kind;
  // It may be restarting.
  if (token_.empty() && endpoint_->has_lost_server()) return {busy, endpoint_->refusal()};
  // A server opens its port before it makes its token.
  if (endpoint_->credentials().token == token_) return {unauthorised, endpoint_->refusal()};
  return {busy, "the token of " + endpoint_->url() + " has changed"};
}

TransientFailure Transfer::foreign_answer() const {
  using enum TransientFailure::Kind;
  const std::string message = endpoint_->url() + " answered " + std::to_string(status()) +
                              ", and not as a Sakia server does";
  // A proxy says so while the server restarts. After a 502, the server may have had the call.
  if (status() == 503 || (status() == 502 && exchange_->is_repeatable)) return {busy, message};
  return {exchange_->is_repeatable ? unfit : hang_up, message};
}

TransientFailure Transfer::setback_of(CURLcode code) const {
  std::string cause = cause_[0] != '\0' ? cause_.data() : curl_easy_strerror(code);
  if (code == CURLE_ABORTED_BY_CALLBACK) cause = "it has stopped answering";
  const std::string unreachable = "cannot reach the server at " + endpoint_->url() + ": ";
  if (code == CURLE_PEER_FAILED_VERIFICATION) {
    return {TransientFailure::Kind::unfit, unreachable + "its certificate is not trusted: " +
                                               cause + "; give the certificate that signed it as " +
                                               endpoint_->names().ca_file + " or in SAKIA_CA_FILE"};
  }
  if (code == CURLE_SSL_CONNECT_ERROR && cause.ends_with("wrong version number")) {
    return {TransientFailure::Kind::unfit, unreachable + "it does not use TLS; write http://"};
  }
  if (code == CURLE_SSL_CACERT_BADFILE) throw UsageError{"cannot read certificates: " + cause};
  if (code == CURLE_URL_MALFORMAT || code == CURLE_OUT_OF_MEMORY) {
    throw UsageError{"the call's names and parameters are too long for a URL; send them as inputs"};
  }
  long sent = 0;
  curl_easy_getinfo(handle(), CURLINFO_REQUEST_SIZE, &sent);
  if (sent > 0) {
    return {TransientFailure::Kind::hang_up,
            "lost the server at " + endpoint_->url() + ": " + cause, 0s, received_};
  }
  long number = 0;
  curl_easy_getinfo(handle(), CURLINFO_OS_ERRNO, &number);
  const bool is_known = code == CURLE_COULDNT_CONNECT && number != 0;
  return {
      is_known && number == ECONNREFUSED ? TransientFailure::Kind::absent
                                         : TransientFailure::Kind::unreachable,
      unreachable + (is_known ? std::generic_category().message(static_cast<int>(number)) : cause)};
}

std::size_t Transfer::on_read(char* into, std::size_t /*one*/, std::size_t size, void* self) {
  auto& transfer = *static_cast<Transfer*>(self);
  try {
    return transfer.exchange_->upload->read({into, size});
  } catch (...) {
    transfer.thrown_ = std::current_exception();
    return CURL_READFUNC_ABORT;
  }
}

std::size_t Transfer::on_write(char* bytes, std::size_t /*one*/, std::size_t size, void* self) {
  auto& transfer = *static_cast<Transfer*>(self);
  try {
    if (transfer.exchange_->sink != nullptr && transfer.status() == 200) {
      transfer.exchange_->sink->take({bytes, size});
      transfer.received_ += size;
    } else if (transfer.body_.append(bytes, size).size() > largest_json) {
      throw Error{transfer.endpoint_->url() + " answers at more length than a Sakia server does"};
    }
    return size;
  } catch (...) {
    transfer.thrown_ = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
}

int Transfer::on_progress(void* self, curl_off_t /*to_receive*/, curl_off_t received,
                          curl_off_t /*to_send*/, curl_off_t sent) {
  auto& transfer = *static_cast<Transfer*>(self);
  if (std::exchange(transfer.moved_, received + sent) != received + sent) {
    transfer.quiet_since_ = uptime();
  }
  try {
    return transfer.is_alive_(transfer.quiet_since_) ? 0 : 1;
  } catch (...) {
    transfer.thrown_ = std::current_exception();
    return 1;
  }
}

/// curl starts over by itself when a connection that it had kept turns out to be closed.
int Transfer::on_seek(void* self, curl_off_t offset, int origin) {
  if (offset != 0 || origin != SEEK_SET) return CURL_SEEKFUNC_CANTSEEK;
  static_cast<Transfer*>(self)->exchange_->upload->rewind();
  return CURL_SEEKFUNC_OK;
}

}  // namespace sakia::impl::remote
