// Runs a pipeline's functions in this process, under a plain model of its triggers.
#pragma once

#include <sakia/stream.hpp>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace sakia::detail::stream {

class PipelineModel {
 public:
  explicit PipelineModel(const Pipeline& pipeline) { deploy(pipeline); }

  /// Open windows keep their objects.
  void deploy(const Pipeline& pipeline) { functions_ = pipeline.functions(); }

  void call(const std::string& text, const std::string& entry = Pipeline::usual_entry) {
    std::vector<Sent> sent = run(function(entry), {Sent{.bytes = text}});
    for (Sent& object : sent) {
      Window& window = windows_[object.bucket];
      if (object.time && is_late(object)) {
        if (object.key == SAKIA_ADVANCE_KEY) continue;
        ++late_objects;
        if (const auto late = setting<std::string>(function(object.bucket), "late")) {
          object.bucket = *late;
          deliver(std::move(object));
        }
        continue;
      }
      if (object.time) window.highest = std::max(window.highest, *object.time);
      if (object.key != SAKIA_ADVANCE_KEY) deliver(std::move(object));
    }
    fire(false);
  }

  void drain() { fire(true); }

  /// The lines that were sent to a bucket with no trigger, in order of sending.
  std::vector<std::string> lines(const std::string& bucket) {
    std::vector<std::string> all;
    for (const Sent& object : windows_[bucket].held) {
      for (LineReader reader{object.bytes}; const auto line = reader.next();) {
        all.emplace_back(*line);
      }
    }
    return all;
  }

  [[nodiscard]] std::size_t held_bytes() const {
    std::size_t bytes = 0;
    for (const auto& [bucket, window] : windows_) {
      for (const Sent& object : window.held) bytes += is_window(bucket) ? object.bytes.size() : 0;
    }
    return bytes;
  }

  std::size_t late_objects = 0;
  std::size_t window_objects = 0;

 private:
  struct Sent {
    std::string bucket{};
    std::string key{};
    std::string group{};
    std::string bytes{};
    std::optional<Millis> time{};
  };

  struct Window {
    std::vector<Sent> held;
    Millis highest = no_time;
    Millis watermark = no_time;
  };

  struct Host {
    std::vector<Sent> sent;
    std::map<std::string, std::string, std::less<>> params;
  };

  [[nodiscard]] const StageFunction* find(const std::string& name) const {
    const auto found = std::ranges::find(functions_, name, &StageFunction::name);
    return found == functions_.end() ? nullptr : &*found;
  }
  [[nodiscard]] const StageFunction& function(const std::string& name) const { return *find(name); }
  [[nodiscard]] bool is_window(const std::string& name) const {
    return find(name) != nullptr && function(name).trigger == "by_time";
  }

  template <class T>
  static std::optional<T> setting(const StageFunction& of, const std::string& key) {
    const auto found = of.settings.values.find(key);
    if (found == of.settings.values.end()) return std::nullopt;
    return std::get<T>(found->second);
  }
  static Millis length(const StageFunction& of, const std::string& key) {
    return setting<Duration>(of, key).value_or(Duration{}) / std::chrono::milliseconds{1};
  }

  /// Whether any of its windows has fired, which is stricter than the trigger.
  bool is_late(const Sent& object) {
    if (!is_window(object.bucket)) return false;
    const StageFunction& to = function(object.bucket);
    const Window& window = windows_[object.bucket];
    const Millis slide = length(to, "slide");
    const Millis size = length(to, "window");
    return round_down(*object.time - size, slide) + slide + size <= window.watermark;
  }

  void deliver(Sent object) {
    if (find(object.bucket) != nullptr && !is_window(object.bucket)) {
      for (Sent& next : run(function(object.bucket), {object})) deliver(std::move(next));
      return;
    }
    if (is_window(object.bucket)) ++window_objects;
    windows_[object.bucket].held.push_back(std::move(object));
  }

  /// The least of those of the functions that feed it.
  Millis watermark_of(const StageFunction& to) {
    Millis watermark = INT64_MAX;
    for (const StageFunction& from : functions_) {
      if (&from == &to || std::ranges::count(from.sends, to.name) == 0) continue;
      const Millis highest = windows_[to.name].highest;
      watermark = std::min(watermark, is_window(from.name) ? windows_[from.name].watermark
                                      : highest == no_time ? no_time
                                                           : highest - length(to, "lateness"));
    }
    return watermark;
  }

  void fire(bool drains) {
    for (const StageFunction& each : functions_) {
      if (!is_window(each.name)) continue;
      const Millis target = drains ? INT64_MAX : watermark_of(each);
      while (fire_next(each, target)) {
      }
      windows_[each.name].watermark = drains ? no_time : target;
    }
  }

  bool fire_next(const StageFunction& of, Millis target) {
    Window& window = windows_[of.name];
    if (window.held.empty()) return false;
    const Millis slide = length(of, "slide");
    const Millis size = length(of, "window");
    const Millis earliest = *std::ranges::min(window.held, {}, &Sent::time).time;
    const Millis end =
        round_down(std::max(earliest, window.watermark) - size, slide) + slide + size;
    if (end > target) return false;
    window.watermark = end;
    std::map<std::string, std::vector<Sent>> groups;
    for (const Sent& object : window.held) {
      if (*object.time < end) groups[object.group].push_back(object);
    }
    std::erase_if(window.held, [&](const Sent& one) { return *one.time < end - size + slide; });
    for (const auto& [group, inputs] : groups) {
      for (Sent& object : run(of, inputs, end - size, end)) {
        if (is_window(object.bucket) && (*object.time < end - 1 || is_late(object))) {
          throw std::logic_error{of.name + " has sent an object that may be late"};
        }
        deliver(std::move(object));
      }
    }
    return true;
  }

  static std::vector<Sent> run(const StageFunction& function, const std::vector<Sent>& inputs,
                               Millis start = 0, Millis end = 0) {
    constexpr std::int64_t nanoseconds = 1'000'000;
    sakia_calls calls{};
    calls.send_later = [](sakia_host* host, sakia_bytes bucket, const sakia_object* raw, int,
                          std::int64_t) {
      const Object object{*raw};
      Sent sent{std::string{from_abi(bucket)}, std::string{object.key()},
                std::string{object.group()}, std::string{object.text()}};
      if (object.event_time()) sent.time = raw->event_time / nanoseconds;
      reinterpret_cast<Host*>(host)->sent.push_back(std::move(sent));
      return SAKIA_OK;
    };
    calls.param = [](sakia_host* host, sakia_bytes name, sakia_bytes* found) {
      *found = to_abi(reinterpret_cast<Host*>(host)->params.find(from_abi(name))->second);
      return SAKIA_OK;
    };
    calls.read_text = [](sakia_host*, const sakia_object* file, int, sakia_object* list) {
      list->bytes = {reinterpret_cast<const char*>(file), sizeof *file};
      return SAKIA_OK;
    };
    calls.discard = [](sakia_host*, std::uint64_t) {};

    Host host{{}, {{"window_start", std::to_string(start)}, {"window_end", std::to_string(end)}}};
    std::vector<sakia_object> objects;
    for (const Sent& input : inputs) {
      objects.push_back({to_abi(input.key), to_abi(input.group), to_abi(input.bytes),
                         input.time ? *input.time * nanoseconds : SAKIA_NO_EVENT_TIME, 0});
    }
    const sakia_attempt attempt{&calls, reinterpret_cast<sakia_host*>(&host), objects.data(),
                                objects.size(), 1};
    Context ctx{attempt};
    Stage{ctx, function.plan}.run();
    for (const Sent& object : host.sent) {
      if (std::ranges::count(function.sends, object.bucket) == 0) {
        throw std::logic_error{function.name + " may not send to " + object.bucket};
      }
    }
    return std::move(host.sent);
  }

  std::vector<StageFunction> functions_;
  std::map<std::string, Window> windows_;  ///< Also for the buckets of results.
};

}  // namespace sakia::detail::stream
