#include "buckets/journal/postgres/query.hpp"

#include <libpq-fe.h>

namespace sakia::impl::postgres {

Array::Array(Of type) {
  // One dimension, no nulls, the type, room for the count, and the first index.
  for (const std::uint32_t field : {1U, 0U, static_cast<std::uint32_t>(type), 0U, 1U}) {
    append_big_endian(bytes_, field);
  }
}

void Array::add(std::string_view bytes) {
  append_big_endian(bytes_, static_cast<std::uint32_t>(bytes.size()));
  bytes_ += bytes;
  ++count_;
}

void Array::add(std::uint64_t number) {
  append_big_endian(bytes_, std::uint32_t{sizeof number});
  append_big_endian(bytes_, number);
  ++count_;
}

std::string Array::bytes() && {
  constexpr std::size_t place_of_count = 12;
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(&bytes_[place_of_count]), count_);
  return std::move(bytes_);
}

Rows::Rows(pg_result* result) : result_{result, PQclear} {}

std::size_t Rows::size() const { return static_cast<std::size_t>(PQntuples(result_.get())); }

std::string_view Rows::bytes(std::size_t row, int column) const {
  const int at = static_cast<int>(row);
  return {PQgetvalue(result_.get(), at, column),
          static_cast<std::size_t>(PQgetlength(result_.get(), at, column))};
}

std::uint64_t Rows::number(std::size_t row, int column) const {
  std::uint64_t number = 0;
  for (const char byte : bytes(row, column)) number = number << 8 | static_cast<std::uint8_t>(byte);
  return number;
}

}  // namespace sakia::impl::postgres
