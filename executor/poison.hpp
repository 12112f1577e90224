// Tells AddressSanitizer which bytes a function must not touch, if the process has it.
#pragma once

#include <dlfcn.h>

#include <cstddef>

namespace sakia::impl {

using MarkRegion = void (*)(const volatile void*, std::size_t);

inline void poison(const char* bytes, std::size_t size) {
  static void* const mark = ::dlsym(RTLD_DEFAULT, "__asan_poison_memory_region");
  if (mark != nullptr) reinterpret_cast<MarkRegion>(mark)(bytes, size);
}

inline void unpoison(const char* bytes, std::size_t size) {
  static void* const mark = ::dlsym(RTLD_DEFAULT, "__asan_unpoison_memory_region");
  if (mark != nullptr) reinterpret_cast<MarkRegion>(mark)(bytes, size);
}

}  // namespace sakia::impl
