#include "sdk/client/transfer.hpp"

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

}  // namespace

Transfer::Transfer() : handle_{curl_easy_init(), curl_easy_cleanup} {
  if (!handle_) throw Error{"cannot start libcurl"};
}

void Transfer::prepare(const Endpoint& endpoint, const Exchange& exchange) {
  endpoint_ = &endpoint;
  exchange_ = &exchange;
  body_.clear();
  received_ = 0;
  thrown_ = nullptr;
  curl_easy_reset(handle());
  headers_.reset();

  set(CURLOPT_URL, (endpoint.url() + exchange.target.text()).c_str());
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  if (endpoint.is_loopback()) set(CURLOPT_PROXY, "");
  if (!endpoint.ca_file().empty()) {
    set(CURLOPT_CAINFO, endpoint.ca_file().c_str());
    set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }
  // On a connection that it has kept, curl repeats a call that got no answer.
  if (!exchange.is_repeatable) set(CURLOPT_FRESH_CONNECT, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_CONNECTTIMEOUT, long{limits::connect_time / 1s});
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, long{(limits::server_silence + exchange.hold) / 1s});
  set(CURLOPT_ERRORBUFFER, cause_.data());
  set(CURLOPT_BUFFERSIZE, buffer_size);
  set(CURLOPT_WRITEFUNCTION, &on_write);
  set(CURLOPT_WRITEDATA, this);

  const Credentials credentials = endpoint.credentials();
  token_ = credentials.token;
  if (!credentials.host.empty()) {
    connect_to_.reset(curl_slist_append(nullptr, ("::" + credentials.host + ":").c_str()));
    if (!connect_to_) throw std::bad_alloc{};
    set(CURLOPT_CONNECT_TO, connect_to_.get());
  }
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
  if (response.status == 401) {
    if (token_.empty() && endpoint_->has_lost_server()) {
      return TransientFailure{TransientFailure::Kind::busy,
                              endpoint_->refusal()};  // It may be restarting.
    }
    // A server opens its port before it makes its token.
    if (endpoint_->credentials().token == token_) throw UsageError{endpoint_->refusal()};
    return TransientFailure{TransientFailure::Kind::busy,
                            "the token of " + endpoint_->url() + " has changed"};
  }
  const bool succeeded = response.status / 100 == 2;
  if (succeeded ? has_body && !response.json : !response.json["detail"]) {
    const std::string message = endpoint_->url() + " answered " + std::to_string(response.status) +
                                ", and not as a Sakia server does";
    if (response.status != 502 && response.status != 503) throw Error{message};
    return TransientFailure{TransientFailure::Kind::busy,
                            message};  // A gateway, while the server restarts.
  }
  curl_off_t pause = 0;
  curl_easy_getinfo(handle(), CURLINFO_RETRY_AFTER, &pause);
  if (succeeded || pause <= 0) return response;
  if (response.json["in_doubt"].flag() && !exchange_->is_repeatable) return response;
  return TransientFailure{TransientFailure::Kind::busy, response.json["detail"].text(),
                          std::chrono::seconds{std::min<curl_off_t>(pause, limits::duration / 1s)}};
}

TransientFailure Transfer::setback_of(CURLcode code) const {
  const std::string cause = cause_[0] != '\0' ? cause_.data() : curl_easy_strerror(code);
  const std::string unreachable = "cannot reach the server at " + endpoint_->url() + ": ";
  if (code == CURLE_PEER_FAILED_VERIFICATION) {
    throw Error{unreachable + "its certificate is not trusted: " + cause +
                "; give the certificate that signed it as " + endpoint_->names().ca_file +
                " or in SAKIA_CA_FILE"};
  }
  if (code == CURLE_SSL_CONNECT_ERROR && cause.ends_with("wrong version number")) {
    throw Error{unreachable + "it does not use TLS; write http://"};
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

/// curl starts over by itself when a connection that it had kept turns out to be closed.
int Transfer::on_seek(void* self, curl_off_t offset, int origin) {
  if (offset != 0 || origin != SEEK_SET) return CURL_SEEKFUNC_CANTSEEK;
  static_cast<Transfer*>(self)->exchange_->upload->rewind();
  return CURL_SEEKFUNC_OK;
}

}  // namespace sakia::impl::remote
