#pragma once

#include <bitset>
#include <chrono>
#include <string_view>

namespace sakia::impl {

/// The five fields of a crontab line, as a set of minutes on a wall clock. It knows no zones.
class Cron {
 public:
  using Minute = std::chrono::local_time<std::chrono::minutes>;

  /// Throws `UsageError` for wrong text, and for a date that never comes.
  explicit Cron(std::string_view text);

  [[nodiscard]] bool matches(Minute time) const;
  /// The first match that is later than `after`.
  [[nodiscard]] Minute next(Minute after) const;
  [[nodiscard]] bool has_every_hour() const { return hours_.count() == 24; }

 private:
  using Values = std::bitset<64>;

  [[nodiscard]] bool matches_day(std::chrono::local_days day) const;

  Values minutes_;
  Values hours_;
  Values days_;
  Values months_;
  Values weekdays_;  ///< Sunday is 0.
  /// Neither the day of the month nor that of the week starts with `*`, so one of them is enough.
  bool takes_either_day_ = false;
};

}  // namespace sakia::impl
