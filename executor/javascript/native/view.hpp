#pragma once

#include "buckets/store/mapping.hpp"
#include "executor/segment_cache.hpp"

#include <sys/mman.h>

namespace sakia::impl::javascript {

/// A mapping of its own for one `ArrayBuffer`. JavaScript has no read-only bytes, so an object's
/// is private: a write copies the page. Only a buffer's is shared with the store.
class View {
 public:
  /// Throws `Error`.
  View(const SegmentCache::Place& place, std::size_t size, bool is_shared)
      : into_page_{place.offset % page_size}, size_{into_page_ + size} {
    const int flags = (is_shared ? MAP_SHARED : MAP_PRIVATE) | MAP_NORESERVE;
    pages_ = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, flags, place.file.get(),
                    static_cast<off_t>(place.offset - into_page_));
    if (pages_ == MAP_FAILED) throw_errno("cannot map an object");
    ::madvise(pages_, size_, MADV_DONTDUMP);
    ::madvise(pages_, size_, MADV_DONTFORK);
  }
  View(const View&) = delete;
  View& operator=(const View&) = delete;
  ~View() { ::munmap(pages_, size_); }

  [[nodiscard]] char* data() const { return static_cast<char*>(pages_) + into_page_; }

  /// Puts zeros in the store's place, for whoever still has the address: a read that is under way
  /// on another thread, or an `ArrayBuffer` that it was transferred to. Throws `Error`.
  void blank() const {
    constexpr int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    if (::mmap(pages_, size_, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) {
      throw_errno("cannot replace a mapping");
    }
  }

 private:
  std::size_t into_page_;
  std::size_t size_;
  void* pages_;
};

}  // namespace sakia::impl::javascript
