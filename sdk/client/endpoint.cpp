#include "sdk/client/endpoint.hpp"

#include "core/address_record.hpp"
#include "core/file.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"
#include "core/token_text.hpp"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <strings.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <set>

namespace sakia::impl::remote {
namespace {

std::string given_or_set(const std::string& given, const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): only read
  return !given.empty() || value == nullptr ? given : value;
}

/// As curl will read it.
class Url {
 public:
  explicit Url(const std::string& text) {
    const std::string whole = text.find("://") == std::string::npos ? "http://" + text : text;
    const bool is_plain = fits_header(text) && text.find_first_of(" @?#") == std::string::npos;
    if (is_plain && curl_url_set(url_.get(), CURLUPART_URL, whole.c_str(), 0) == CURLUE_OK &&
        (part(CURLUPART_SCHEME) == "http" || part(CURLUPART_SCHEME) == "https") &&
        part(CURLUPART_PORT) != "0") {
      return;
    }
    const bool may_have_password = text.find('@') != std::string::npos;
    throw UsageError{(may_have_password ? "the server's address" : quote(text)) +
                     " is not of the form http://HOST:PORT or https://HOST:PORT"};
  }

  [[nodiscard]] std::string part(CURLUPart which, unsigned flags = 0) const {
    char* text = nullptr;
    curl_url_get(url_.get(), which, &text, flags);
    const std::unique_ptr<char, void (*)(void*)> owner{text, curl_free};
    return text == nullptr ? "" : text;
  }

 private:
  std::unique_ptr<CURLU, void (*)(CURLU*)> url_{curl_url(), curl_url_cleanup};
};

/// curl takes "localhost" for loopback, and asks no resolver.
bool names_loopback(const std::string& host) {
  in_addr address{};
  if (::inet_pton(AF_INET, host.c_str(), &address) == 1) {
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  return host == "[::1]" || ::strcasecmp(host.c_str(), "localhost") == 0;
}

std::string loopback_for(const std::string& host) {
  return host == "0.0.0.0" ? "127.0.0.1" : host == "[::]" ? "[::1]" : host;
}

/// One URL for each port that takes calls on loopback.
std::vector<std::string> loopback_urls(const std::vector<RecordedAddress>& recorded) {
  std::vector<std::string> urls;
  std::set<std::string> ports;
  for (const auto& [scheme, host, port] : recorded) {
    if (names_loopback(loopback_for(host)) && ports.insert(port).second)
      urls.push_back(scheme + "://" + loopback_for(host) + ":" + port);
  }
  return urls;
}

/// Whoever gives no server or token means the data folder's cluster or, if they name the folder,
/// its server.
std::vector<std::string> default_addresses(const ClientOptions& options, OptionNames names) {
  std::vector<std::string> urls;
  const char* source = options.token.empty() ? "SAKIA_TOKEN" : names.token;
  if (parse_token(given_or_set(options.token, "SAKIA_TOKEN"), source).empty()) {
    urls = loopback_urls(options.data_folder.empty() ? recorded_nodes(default_data_folder())
                                                     : recorded_addresses(options.data_folder));
  }
  if (urls.empty()) urls.emplace_back("127.0.0.1:7254");
  return urls;
}

}  // namespace

std::vector<std::string> server_addresses(const ClientOptions& options, OptionNames names) {
  const std::string list = given_or_set(options.server, "SAKIA_SERVER");
  if (list.empty()) return default_addresses(options, names);
  // A comma may be part of a password, of which the refusal must show nothing.
  if (list.find('@') != std::string::npos) return {list};
  std::vector<std::string> addresses;
  const std::string ended = list + ",";
  for (std::string_view rest = ended; !rest.empty();) {
    std::string_view address = take_until(rest, ',');
    while (!addresses.empty() && address.starts_with(' ')) address.remove_prefix(1);
    addresses.emplace_back(address);
  }
  return addresses;
}

Endpoint::Endpoint(const std::string& address, const ClientOptions& options, OptionNames names)
    : names_{names},
      token_source_{options.token.empty() ? "SAKIA_TOKEN" : names.token},
      token_{parse_token(given_or_set(options.token, "SAKIA_TOKEN"), token_source_)},
      ca_file_{given_or_set(options.ca_file, "SAKIA_CA_FILE")} {
  const Url url{address};
  url_ = url.part(CURLUPART_URL);
  url_.erase(url_.find_last_not_of('/') + 1);
  host_ = url.part(CURLUPART_HOST);
  port_ = url.part(CURLUPART_PORT, CURLU_DEFAULT_PORT);
  is_loopback_ = names_loopback(host_);
  if (token_.empty() && is_loopback_) {
    const auto folder = options.data_folder.empty() ? default_data_folder() : options.data_folder;
    token_file_ = std::filesystem::absolute(folder) / "token";
  }
  if (has_tls() && !ca_file_.empty()) {
    if (::access(ca_file_.c_str(), R_OK) != 0) throw_unreadable(ca_file_.native());
    ca_file_ = std::filesystem::absolute(ca_file_);
  }
}

std::string Endpoint::recorded_host() const {
  const bool is_name = ::strcasecmp(host_.c_str(), "localhost") == 0;
  for (const RecordedAddress& server : recorded_addresses(token_file_.parent_path())) {
    if (server.port != port_) continue;
    // Another program may listen at the other address of localhost.
    std::string host = loopback_for(server.host);
    if (is_name ? host == "127.0.0.1" || host == "[::1]" : host == host_) return host;
    if (server.host == "0.0.0.0" && host_.starts_with("127.")) return host_;
  }
  return {};
}

Credentials Endpoint::credentials() const {
  if (token_file_.empty()) return {token_};
  std::string host = recorded_host();
  if (host.empty() || ::access(token_file_.c_str(), R_OK) != 0) return {};
  was_recorded_ = true;
  return {parse_token(read_file(token_file_), token_file_), std::move(host)};
}

std::string Endpoint::refusal() const {
  const std::string server = "the server at " + url_;
  const std::string advice = "; set SAKIA_TOKEN to the server's token";
  if (!token_.empty()) return server + " refused the token from " + token_source_ + advice;
  if (token_file_.empty()) {
    return server + " needs a token, and a data folder's goes only to a server on loopback" +
           advice;
  }
  const std::string fault =
      !credentials().token.empty() ? " refused the token in " + token_file_.string()
      : ::access(token_file_.c_str(), R_OK) != 0
          ? " needs a token, and none can be read from " + token_file_.string()
          : " needs a token, and " + token_file_.string() +
                " goes only to that folder's own running server";
  return server + fault + advice + ", or give its data folder as " + names_.data_folder;
}

}  // namespace sakia::impl::remote
