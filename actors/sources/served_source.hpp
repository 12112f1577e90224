#pragma once

#include "actors/sources/source_log.hpp"
#include "core/ids.hpp"

#include <map>
#include <memory>
#include <string>

namespace sakia::impl {

class SourceReader;

/// A source at its app's home. It goes by its name, and outlasts the versions that have it.
struct ServedSource {
  SourceLog log;
  std::uint64_t set_aside = 0;  ///< Its requests that have failed, since the app's first deploy.
  bool is_count_unstored = false;
  bool is_writing = false;  ///< Its position is on its way to the store by itself.

  std::shared_ptr<SourceReader> reader;  ///< It may have ended.
  bool needs_new_reader = false;         ///< Then that one has been stopped.
  std::uint64_t version = 0;             ///< That the reader is of.
  std::uint64_t candidate = 0;           ///< That has heard of the reader's partitions too.

  std::map<RequestId, std::uint64_t> sizes;  ///< Of the requests that its readers have started.
  std::uint64_t size = 0;
  std::map<RequestId, std::string> stalls;
  bool has_filled_quota = false;
  std::string waits_for;  ///< Why it is not read now, if its app is the cause.
};

}  // namespace sakia::impl
