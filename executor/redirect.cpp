#include "executor/redirect.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <cstdint>
#include <vector>

namespace sakia::impl {
namespace {

using Address = ElfW(Addr);

/// A relocation may name a variable that is smaller than a word, though within the same page.
[[gnu::no_sanitize_address]] Address read_word(const Address& word) { return word; }

/// A program or a shared library, as the dynamic linker has mapped it.
class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& info)
      : base_{info.dlpi_addr}, segments_{info.dlpi_phdr, info.dlpi_phnum} {
    for (const auto& segment : segments_) {
      if (segment.p_type == PT_DYNAMIC) dynamic_ = at<const ElfW(Dyn)>(base_ + segment.p_vaddr);
    }
  }

  /// Changes the symbols that the linker resolves from now on, and the references that it has
  /// resolved already.
  [[nodiscard]] bool redirect(std::span<const Redirection> redirections) const {
    bool is_done = true;
    // Libraries have thousands of words to look at, and this passes over nearly all of them.
    std::bitset<4093> may_match;
    for (const Redirection& each : redirections) {
      may_match[address_of(*each.original) % may_match.size()] = true;
    }
    const auto replace = [&](Address& word, Address relative_to) {
      if (!may_match[(read_word(word) + relative_to) % may_match.size()]) return;
      for (const Redirection& each : redirections) {
        if (*each.original == nullptr) continue;
        if (read_word(word) + relative_to != address_of(*each.original)) continue;
        is_done = overwrite(word, address_of(each.replacement) - relative_to) && is_done;
      }
    };
    const auto is_defined_here = [&](const Redirection& each) {
      return segment_at(address_of(*each.original), PT_LOAD) != nullptr;
    };
    if (std::ranges::any_of(redirections, is_defined_here)) {
      for (auto& symbol : symbols()) {
        if (symbol.st_shndx != SHN_UNDEF) replace(symbol.st_value, base_);
      }
    }
    const auto of_data = relocations(DT_RELA, DT_RELASZ).subspan(value(DT_RELACOUNT));
    for (const auto& list : {relocations(DT_JMPREL, DT_PLTRELSZ), of_data}) {
      for (const auto& relocation : list) {
        const Address place = base_ + relocation.r_offset;
        if (place % sizeof(Address) == 0) replace(*at<Address>(place), 0);
      }
    }
    return is_done;
  }

  /// Whether it is only this program's entry for calling another object's function. A program that
  /// is not position-independent gives that out as the function's address.
  [[nodiscard]] bool is_stub(const void* function) const {
    if (segment_at(address_of(function), PT_LOAD) == nullptr) return false;
    return std::ranges::any_of(symbols(), [&](const auto& symbol) {
      return symbol.st_shndx == SHN_UNDEF && base_ + symbol.st_value == address_of(function);
    });
  }

 private:
  template <class T>
  static T* at(Address address) {
    return reinterpret_cast<T*>(address);
  }
  static Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

  /// Of an entry of the dynamic section, or 0.
  [[nodiscard]] Address value(ElfW(Sxword) tag) const {
    for (const auto* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_ptr;
    }
    return 0;
  }

  template <class T>
  [[nodiscard]] T* table(ElfW(Sxword) tag) const {
    const Address found = value(tag);
    // The linker has added the base, unless the dynamic section is read-only.
    return found == 0 ? nullptr : at<T>(found < base_ ? base_ + found : found);
  }

  [[nodiscard]] std::span<const ElfW(Rela)> relocations(ElfW(Sxword) tag, ElfW(Sxword) size) const {
    return {table<const ElfW(Rela)>(tag), value(size) / sizeof(ElfW(Rela))};
  }

  /// Only a hash table tells how many there are.
  [[nodiscard]] std::span<ElfW(Sym)> symbols() const {
    auto* first = table<ElfW(Sym)>(DT_SYMTAB);
    if (const auto* hash = table<const std::uint32_t>(DT_HASH)) return {first, hash[1]};
    const auto* hash = table<const std::uint32_t>(DT_GNU_HASH);
    const std::span buckets{hash + 4 + hash[2] * (sizeof(Address) / sizeof *hash), hash[0]};
    const std::uint32_t* chains = buckets.data() + buckets.size();
    std::uint32_t last = std::ranges::max(buckets);
    while (last != 0 && (chains[last - hash[1]] & 1U) == 0) ++last;
    return {first, last + 1};
  }

  [[nodiscard]] const ElfW(Phdr) * segment_at(Address address, ElfW(Word) type) const {
    const auto found = std::ranges::find_if(segments_, [&](const auto& segment) {
      return segment.p_type == type && address - base_ - segment.p_vaddr < segment.p_memsz;
    });
    return found == segments_.end() ? nullptr : &*found;
  }

  bool overwrite(Address& word, Address with) const {
    const Address page_size = ::getpagesize();
    const Address page = address_of(&word) / page_size * page_size;
    const ElfW(Word) flags = segment_at(address_of(&word), PT_LOAD)->p_flags;
    // The linker protects only those pages whose end lies in that segment.
    if ((flags & PF_W) != 0 && segment_at(page + page_size - 1, PT_GNU_RELRO) == nullptr) {
      word = with;
      return true;
    }
    const int protection = PROT_READ | ((flags & PF_X) != 0 ? PROT_EXEC : 0);
    if (::mprotect(at<void>(page), page_size, protection | PROT_WRITE) != 0) return false;
    word = with;
    return ::mprotect(at<void>(page), page_size, protection) == 0;
  }

  Address base_;
  std::span<const ElfW(Phdr)> segments_;
  const ElfW(Dyn) * dynamic_ = nullptr;
};

}  // namespace

bool redirect_calls(std::span<const Redirection> redirections) {
  std::vector<LoadedObject> objects;  // The program comes first.
  const auto add = [](dl_phdr_info* info, std::size_t /*size*/, void* to) {
    static_cast<decltype(&objects)>(to)->emplace_back(*info);
    return 0;
  };
  ::dl_iterate_phdr(add, &objects);
  for (const Redirection& each : redirections) {
    void* found = ::dlsym(RTLD_DEFAULT, each.name);
    *each.original = objects.front().is_stub(found) ? ::dlsym(RTLD_NEXT, each.name) : found;
  }
  return std::ranges::all_of(objects, [&](auto& object) { return object.redirect(redirections); });
}

}  // namespace sakia::impl
