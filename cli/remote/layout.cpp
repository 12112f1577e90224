#include "cli/remote/layout.hpp"

#include "cli/console.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl::remote {

using namespace std::chrono_literals;

std::string indented(std::string_view text, std::string_view indent) {
  std::string lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    lines.append(indent).append(harmless(line)) += '\n';
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

std::string gist(std::string_view text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  const std::string_view start = head(line, 100);
  return std::string{start} + (start.size() < line.size() ? "..." : "");
}

std::string joined(const Json& texts) {
  std::string text;
  for (const Json& one : texts.items()) text += (text.empty() ? "" : ",") + one.text();
  return text;
}

std::string number(const Json& count) { return std::to_string(count.count()); }

std::string roughly(Duration duration) {
  using std::to_string;
  if (duration < 1ms)
    return format_duration(std::chrono::round<std::chrono::microseconds>(duration));
  if (duration < 10s) return format_duration(duration);
  if (duration < 1min) return to_string(duration / 1s) + "s";
  if (duration < 1h)
    return to_string(duration / 1min) + "m " + to_string(duration % 1min / 1s) + "s";
  if (duration < 48h)
    return to_string(duration / 1h) + "h " + to_string(duration % 1h / 1min) + "m";
  return to_string(duration / 24h) + " days";
}

std::string from_now(const Json& time) {
  if (!time.time()) return "";
  const Duration ahead = *time.time() - std::chrono::system_clock::now();
  return ahead > 0s ? "in " + roughly(ahead) : roughly(-ahead) + " ago";
}

std::string table_of_watermarks(const std::vector<Json>& owners, const char* app_key) {
  Table table{{"APP", "TRIGGER", "WATERMARK", "LATE OBJECTS"}};
  bool has_rows = false;
  for (const Json& owner : owners) {
    for (const Json& one : owner["watermarks"].items()) {
      table.add({owner[app_key].text(), one["trigger"].text(),
                 one["watermark"] ? one["watermark"].text() : "none", number(one["late_objects"])});
      has_rows = true;
    }
  }
  return has_rows ? table.text() : "";
}

}  // namespace sakia::impl::remote
