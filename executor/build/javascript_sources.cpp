#include "executor/build/javascript_sources.hpp"

#include "core/file.hpp"

#include <cctype>
#include <map>
#include <utility>

namespace sakia::impl {
namespace {

/// Gives a module's words and signs, without its comments and strings. It takes a regular
/// expression for code, so one with a backtick or `/*` in it can hide what follows.
class ScriptTokens {
 public:
  explicit ScriptTokens(std::string_view text) : rest_{text} {
    if (rest_.starts_with("\xEF\xBB\xBF")) take(3);
  }

  /// Empty at the end.
  std::string_view next() {
    while (!rest_.empty()) {
      const char first = rest_.front();
      if (is_in_word(first))
        return take(std::ranges::find_if_not(rest_, is_in_word) - rest_.begin());
      if (rest_.starts_with("//")) {
        take(rest_.find('\n'));
      } else if (rest_.starts_with("/*")) {
        take(rest_.find("*/", 2));
        take(2);
      } else if (first == '"' || first == '\'' || first == '`') {
        skip_string(first);
      } else if (const auto sign = take(1); std::isspace(static_cast<unsigned char>(first)) == 0) {
        return sign;
      }
    }
    return {};
  }

 private:
  static bool is_in_word(char letter) {
    const auto byte = static_cast<unsigned char>(letter);
    return std::isalnum(byte) != 0 || byte == '_' || byte == '$' || byte >= 0x80;
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_string(char mark) {
    take(1);
    while (!rest_.empty()) {
      const char letter = take(1).front();
      if (letter == mark || (letter == '\n' && mark != '`')) return;
      if (letter == '\\') take(1);
    }
  }

  std::string_view rest_;
};

/// Reads `a, b as c }`.
void read_export_list(ScriptTokens& tokens, std::set<std::string>& names) {
  std::string_view last;
  for (auto token = tokens.next(); !token.empty(); last = std::exchange(token, tokens.next())) {
    if (token == "," || token == "}") names.emplace(last);
    if (token == "}") return;
  }
}

}  // namespace

std::set<std::string> exported_names(std::string_view module) {
  static const std::set<std::string_view> before_name{"async", "function", "const", "let", "var"};
  std::set<std::string> names;
  ScriptTokens tokens{module};
  for (auto token = tokens.next(); !token.empty(); token = tokens.next()) {
    if (token != "export") continue;
    token = tokens.next();
    while (before_name.contains(token)) token = tokens.next();
    if (token == "{") {
      read_export_list(tokens, names);
    } else {
      names.emplace(token);
    }
  }
  return names;
}

void settle_languages(std::vector<FunctionSpec>& functions) {
  std::map<std::filesystem::path, std::set<std::string>> exports;
  for (FunctionSpec& function : functions) {
    if (std::ranges::all_of(function.libraries, is_javascript)) continue;
    const auto exports_it = [&](const std::filesystem::path& source) {
      if (!is_javascript(source)) return false;
      if (!exports.contains(source)) exports[source] = exported_names(read_file(source));
      return exports[source].contains(function.symbol.empty() ? function.name : function.symbol);
    };
    if (std::ranges::none_of(function.libraries, exports_it)) {
      std::erase_if(function.libraries, is_javascript);
    }
  }
}

}  // namespace sakia::impl
