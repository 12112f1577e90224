// What `reduce` writes to.
#pragma once

#include <sakia/detail/runs.hpp>
#include <sakia/function.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace sakia {
namespace detail::mapreduce {

inline constexpr std::size_t mib = std::size_t{1} << 20;
/// An object of results is sent once it has this size.
inline constexpr std::size_t piece_size = 4 * mib;

/// Sends pairs of fields to a bucket, in pieces that all have the same key.
class PieceSender {
 public:
  PieceSender(Context& ctx, std::string bucket, std::string key)
      : ctx_{&ctx}, bucket_{std::move(bucket)}, key_{std::move(key)} {}

  template <class Value>
  void add(std::string_view key, const Value& value) {
    append_field(piece_, key);
    append_value(piece_, value);
    if (piece_.size() >= piece_size) send();
  }

  /// Even if the piece is empty.
  void send() {
    ctx_->send(bucket_, piece_, {.key = key_});
    piece_.clear();
  }

 private:
  Context* ctx_;
  std::string bucket_;
  std::string key_;
  std::string piece_;
};

}  // namespace detail::mapreduce

/// Takes the pairs that `reduce` makes for a later job. Valid during that call.
template <class Value>
class PairWriter {
 public:
  PairWriter(const PairWriter&) = delete;
  PairWriter& operator=(const PairWriter&) = delete;

  /// Copies both. The key is any bytes, and need not be the one that is being reduced.
  void operator()(std::string_view key, const Value& value) { pieces_->add(key, value); }

 private:
  template <class Job>
  friend class detail::Stages;

  explicit PairWriter(detail::mapreduce::PieceSender& pieces) : pieces_{&pieces} {}

  detail::mapreduce::PieceSender* pieces_;
};

/// Takes the text that `reduce` makes of one key, which need not fit in memory. Valid during that
/// call.
class TextWriter {
 public:
  TextWriter(const TextWriter&) = delete;
  TextWriter& operator=(const TextWriter&) = delete;

  /// A piece of the job's result may end after any such text, but not within it.
  TextWriter& operator+=(std::string_view text) {
    if (text_->append(text).size() >= detail::mapreduce::piece_size) flush();
    return *this;
  }

 private:
  template <class Job>
  friend class detail::Stages;

  TextWriter(detail::mapreduce::PieceSender& pieces, std::string_view key, std::string& text)
      : pieces_{&pieces}, key_{key}, text_{&text} {}

  void flush() {
    if (!text_->empty()) pieces_->add(key_, *text_);
    text_->clear();
  }

  detail::mapreduce::PieceSender* pieces_;
  std::string_view key_;
  std::string* text_;
};

}  // namespace sakia
