// Statements with their parameters, and their results, all in PostgreSQL's binary format.
#pragma once

#include <boost/endian/conversion.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

struct pg_result;

namespace sakia::impl::postgres {

template <class Number>
void append_big_endian(std::string& to, Number number) {
  boost::endian::native_to_big_inplace(number);
  to.append(reinterpret_cast<const char*>(&number), sizeof number);
}

/// A parameter that is an array.
class Array {
 public:
  /// PostgreSQL's numbers for the types of elements.
  enum class Of : std::uint32_t { bytea = 17, int8 = 20, text = 25 };

  explicit Array(Of type);

  void add(std::string_view bytes);
  void add(std::uint64_t number);

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::string bytes() &&;

 private:
  std::string bytes_;
  std::uint32_t count_ = 0;
};

/// The statement must cast each parameter: a number to `int8`, and bytes to `bytea` or `text`.
struct Query {
  /// A connection prepares each `statement` once and knows it by its address, so it must be static.
  template <class... Parameters>
  explicit Query(const char* statement, Parameters&&... all) : sql{statement} {
    parameters.reserve(sizeof...(all));
    (add(std::forward<Parameters>(all)), ...);
  }

  const char* sql;
  std::vector<std::string> parameters;

 private:
  void add(std::string_view bytes) { parameters.emplace_back(bytes); }
  void add(std::uint64_t number) { append_big_endian(parameters.emplace_back(), number); }
  void add(Array&& array) { parameters.push_back(std::move(array).bytes()); }
};

/// The result of a statement. A null reads as empty, or as 0.
class Rows {
 public:
  /// Takes ownership.
  explicit Rows(pg_result* result = nullptr);

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] std::string_view bytes(std::size_t row, int column) const;
  /// Of an integer or a boolean.
  [[nodiscard]] std::uint64_t number(std::size_t row, int column) const;
  [[nodiscard]] const pg_result* get() const { return result_.get(); }

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
};

}  // namespace sakia::impl::postgres
