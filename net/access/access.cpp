#include "net/access/access.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <cstdint>

namespace sakia::impl {
namespace {

bool is_host_and_port(const std::string& address) {
  const auto colon = address.rfind(':');
  if (colon == 0 || colon == std::string::npos) return false;
  std::uint16_t port = 0;
  const char* end = address.data() + address.size();
  return std::from_chars(address.data() + colon + 1, end, port).ptr == end && port != 0 &&
         address.find_first_of("/@?# ") == std::string::npos;
}

}  // namespace

CurlHandle make_curl_handle(const std::string& address, const std::string& path,
                            const Access& access, Duration connect_time) {
  if (!is_host_and_port(address)) {
    throw UsageError{quote(address) + " is not an address; write it as HOST:PORT"};
  }
  CurlHandle handle{curl_easy_init(), curl_easy_cleanup};
  CURL* curl = handle.get();
  if (curl == nullptr) throw Error{"cannot start libcurl"};
  const std::string url = (access.tls ? "https://" : "http://") + address + path;
  const long milliseconds = std::max<long>(1, connect_time / std::chrono::milliseconds{1});
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // Else it outwaits a name server that hangs.
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, milliseconds);
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  if (!access.tls) return handle;
  curl_easy_setopt(curl, CURLOPT_SSLVERSION, CURL_SSLVERSION_TLSv1_2);
  if (!access.tls->authority.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, access.tls->authority.c_str());
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
  }
  if (!access.tls->certificate.empty()) {
    curl_easy_setopt(curl, CURLOPT_SSLCERT, access.tls->certificate.c_str());
    curl_easy_setopt(curl, CURLOPT_SSLKEY, access.tls->key.c_str());
  }
  return handle;
}

}  // namespace sakia::impl
