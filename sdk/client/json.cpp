#include "sdk/client/json.hpp"

#include <nlohmann/json.hpp>

#include <cstdio>

namespace sakia::impl::remote {

Json Json::parse(std::string_view text) {
  Json whole;
  whole.value_ = std::make_shared<const nlohmann::ordered_json>(
      nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false));
  return whole.part(*whole.value_);
}

Json Json::part(const nlohmann::ordered_json& value) const {
  Json part;
  if (!value.is_null() && !value.is_discarded()) part.value_ = {value_, &value};
  return part;
}

Json Json::operator[](const char* key) const {
  return value_ && value_->contains(key) ? part(value_->at(key)) : Json{};
}

std::vector<Json> Json::items() const {
  std::vector<Json> items;
  if (!value_ || !value_->is_array()) return items;
  for (const auto& item : *value_) items.push_back(part(item));
  return items;
}

std::vector<std::pair<std::string, Json>> Json::members() const {
  std::vector<std::pair<std::string, Json>> members;
  if (!value_ || !value_->is_object()) return members;
  for (const auto& member : value_->items()) {
    members.emplace_back(member.key(), part(member.value()));
  }
  return members;
}

std::string Json::text() const {
  return value_ && value_->is_string() ? value_->get<std::string>() : "";
}

std::uint64_t Json::count() const {
  return value_ && value_->is_number_unsigned() ? value_->get<std::uint64_t>() : 0;
}

bool Json::flag() const { return value_ && value_->is_boolean() && value_->get<bool>(); }

std::optional<Time> Json::time() const {
  // The server writes only this form. Abseil's nine libraries would slow every command's start.
  using namespace std::chrono;
  int y = 0;
  unsigned mo = 0;
  unsigned d = 0;
  int h = 0;
  int mi = 0;
  int s = 0;
  int us = 0;
  if (std::sscanf(text().c_str(), "%4d-%2u-%2uT%2d:%2d:%2d.%6dZ", &y, &mo, &d, &h, &mi, &s, &us) !=
      7) {
    return std::nullopt;
  }
  return sys_days{year{y} / month{mo} / day{d}} + hours{h} + minutes{mi} + seconds{s} +
         microseconds{us};
}

std::string Json::dump(int indent) const {
  return value_ ? value_->dump(indent, ' ', /*ensure_ascii=*/true) : "null";
}

}  // namespace sakia::impl::remote
