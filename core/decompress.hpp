// Compressed files and archives. Their libraries take milliseconds to load, so that happens only
// when the first such file is met.
#pragma once

#include <sakia/error.hpp>

#include <functional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Gives the next bytes of a file, which are valid until it is called again; none at the end.
using ByteSource = std::function<std::string_view()>;

/// A file's bytes: some that are at hand, and then the rest. It is read once.
struct ByteStream {
  std::string_view head;
  ByteSource rest;  ///< Null if `head` is all.

  std::string_view next();
};

/// Says what is wrong with a file's bytes, without the file's name.
struct DamagedFile : Error {
  using Error::Error;
};

struct Packing {
  enum class Kind { gzip, compressed, tar, indexed_archive };

  const char* name;
  Kind kind;
  const char* enable;  ///< The call of libarchive that turns its reader on.
};

/// Null unless `head` starts a compressed file or an archive. 512 bytes are enough to tell.
const Packing* packing_of(std::string_view head);

/// Takes one file that was packed, with its path in an archive, or with "" if there is none.
using TakeFile = std::function<void(const std::string& path, ByteSource bytes)>;

/// Unpacks one layer. It and the sources that it hands over throw `DamagedFile`.
void unpack(const Packing& packing, ByteStream packed, const TakeFile& take);

}  // namespace sakia::impl
