// For the records that each request makes and frees. Requests come and go in batches of hundreds,
// which are too many for the caches of an embedding program's `malloc`.
#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>

namespace sakia::impl {

/// An allocator with which a thread keeps up to 1,024 freed objects' memory of each type. A full
/// list goes to a thread that has none, since callers make records that the node's thread frees.
template <class T>
class Recycler {
 public:
  using value_type = T;

  Recycler() = default;
  template <class Other>
  explicit Recycler(const Recycler<Other>& /*other*/) {}
  bool operator==(const Recycler&) const = default;

  T* allocate(std::size_t count) {
    Spares& mine = spares;
    if (count != 1 || (mine.first == nullptr && !take_list(mine))) {
      return std::allocator<T>{}.allocate(count);
    }
    ++mine.room;
    return reinterpret_cast<T*>(std::exchange(mine.first, mine.first->next));
  }

  void deallocate(T* memory, std::size_t count) {
    static_assert(alignof(T) >= alignof(Spare));
    Spares& mine = spares;
    if (count != 1 || (mine.room == 0 && !give_list(mine))) {
      return std::allocator<T>{}.deallocate(memory, count);
    }
    if (mine.first == nullptr) sweep_at_exit();
    --mine.room;
    mine.first = new (memory) Spare{mine.first};
  }

 private:
  static constexpr std::size_t list_size = 1024;

  struct Spare {
    Spare* next;
  };

  /// It has no destructor, since objects may be freed after their thread's variables have gone.
  struct Spares {
    Spare* first = nullptr;
#ifdef __SANITIZE_ADDRESS__
    std::size_t room = 0;  // So that a use after free is seen.
#else
    std::size_t room = list_size;
#endif
  };

  struct Sweeper {
    ~Sweeper() {
      while (spares.first != nullptr) std::allocator<T>{}.deallocate(Recycler{}.allocate(1), 1);
      spares.room = 0;
    }
  };

  static void sweep_at_exit() { thread_local const Sweeper sweeper; }

  static bool give_list(Spares& mine) {
    Spare* none = nullptr;
    if (mine.first == nullptr || full_list.load(std::memory_order_relaxed) != nullptr ||
        !full_list.compare_exchange_strong(none, mine.first)) {
      return false;
    }
    mine = {};
    return true;
  }

  static bool take_list(Spares& mine) {
    if (mine.room == 0 || full_list.load(std::memory_order_relaxed) == nullptr) return false;
    mine.first = full_list.exchange(nullptr);
    if (mine.first == nullptr) return false;
    mine.room = 0;
    sweep_at_exit();
    return true;
  }

  static constinit inline thread_local Spares spares{};
  static constinit inline std::atomic<Spare*> full_list{nullptr};
};

template <class Key, class Value>
using RecycledMap = std::map<Key, Value, std::less<Key>, Recycler<std::pair<const Key, Value>>>;

template <class Key, class Value, class Hash>
using RecycledHashMap =
    std::unordered_map<Key, Value, Hash, std::equal_to<Key>, Recycler<std::pair<const Key, Value>>>;

template <class T, class... Arguments>
std::shared_ptr<T> make_recycled(Arguments&&... arguments) {
  return std::allocate_shared<T>(Recycler<T>{}, std::forward<Arguments>(arguments)...);
}

}  // namespace sakia::impl
