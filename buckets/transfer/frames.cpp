#include "buckets/transfer/frames.hpp"

#include <sakia/error.hpp>
#include "net/peer/peer.hpp"

#if defined(__x86_64__)
#include <xxh_x86dispatch.h>  // The same functions, with the processor's widest vectors.
#else
#include <xxhash.h>
#endif

#include <limits>

namespace sakia::impl {

std::string encode(const ReadFrame& read) {
  std::string bytes;
  append_number(bytes, static_cast<std::uint64_t>(read.offer));
  append_number(bytes, read.offset);
  append_number(bytes, read.size);
  return bytes;
}

std::string encode(const ReplyHeader& reply) {
  std::string bytes;
  append_number(bytes, static_cast<std::uint32_t>(reply.status));
  append_number(bytes, reply.size);
  append_number(bytes, reply.checksum);
  return bytes;
}

ReadFrame parse_read(std::string_view bytes) {
  if (bytes.size() != ReadFrame::encoded_size) throw Error{"a read has the wrong length"};
  const ReadFrame read{number_at<OfferId>(bytes, 0), number_at<std::uint64_t>(bytes, 8),
                       number_at<std::uint32_t>(bytes, 16)};
  if (read.size > data_limits::read_size ||
      read.offset > std::numeric_limits<std::uint64_t>::max() - read.size) {
    throw Error{"a read asks for too much"};
  }
  return read;
}

ReplyHeader parse_reply(std::string_view bytes, const ReadFrame& read) {
  if (bytes.size() != ReplyHeader::encoded_size) throw Error{"a reply has the wrong length"};
  const ReplyHeader reply{number_at<ReplyStatus>(bytes, 0), number_at<std::uint32_t>(bytes, 4),
                          number_at<std::uint64_t>(bytes, 8)};
  if (reply.status > ReplyStatus::out_of_range) throw Error{"a reply has an unknown status"};
  if (reply.size != (reply.status == ReplyStatus::bytes ? read.size : 0)) {
    throw Error{"a reply does not have the size that was asked for"};
  }
  return reply;
}

ReplyHeader reply_to(const ReadFrame& read, ReplyStatus status, std::string_view bytes) {
  const std::string asked = encode(read);
  const std::uint64_t seed =
      ::XXH3_64bits_withSeed(asked.data(), asked.size(), static_cast<std::uint64_t>(status));
  return {status, static_cast<std::uint32_t>(bytes.size()),
          ::XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed)};
}

}  // namespace sakia::impl
