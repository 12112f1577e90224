#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace sakia::detail {

/// A field of options: a `std::string_view` that keeps a temporary `std::string` alive, so that
/// `SendOptions options{.key = std::to_string(n)}` can be used later.
class OptionText : public std::string_view {
 public:
  using std::string_view::string_view;
  constexpr OptionText() = default;
  // NOLINTBEGIN(google-explicit-constructor): written as `.key = x`
  template <std::convertible_to<std::string_view> Text>
  constexpr OptionText(const Text& text) : std::string_view(text) {}
  template <class Text, class = std::enable_if_t<std::is_same_v<const Text, const std::string>>>
  OptionText(Text&& text) {
    keep(std::string{std::forward<Text>(text)});
  }
  // NOLINTEND(google-explicit-constructor)

  constexpr OptionText(const OptionText& other) : std::string_view(other) {
    if (other.kept_) keep(std::string{other});
  }
  constexpr OptionText& operator=(const OptionText& other) {
    if (other.kept_)
      keep(std::string{other});
    else
      std::string_view::operator=(other);
    return *this;
  }

 private:
  void keep(std::string&& text) { std::string_view::operator=(kept_.emplace(std::move(text))); }

  std::optional<std::string> kept_;
};

}  // namespace sakia::detail
