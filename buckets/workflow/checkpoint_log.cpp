#include "buckets/workflow/checkpoint_log.hpp"

#include "buckets/workflow/checkpoint_size.hpp"

#include <map>
#include <memory>
#include <string_view>
#include <unordered_set>
#include <utility>

namespace sakia::impl {
namespace {

/// Makes one whole checkpoint of an image and its deltas, which must outlive it.
class CheckpointMerger {
 public:
  explicit CheckpointMerger(const Checkpoint& image) {
    made_.params = image.params;
    made_.source = image.source;
    made_.window = image.window;
    add(image);
  }

  void add(const Checkpoint& next) {
    if (next.delta) remove(*next.delta);
    take_fields(next);
    for (const Checkpoint::Call& call : next.calls) calls_[call.serial] = &call;
    for (const Checkpoint::Send& send : next.sends) sends_.emplace(send.due, &send);
    for (const Checkpoint::Send& kept : next.kept) {
      kept_[{kept.bucket, kept.object->ref().key}] = &kept;
    }
    for (const ChildCall& child : next.children) children_[child.number] = &child;
    append(made_.replies, next.replies);
    append(made_.put_keys, next.put_keys);
    for (std::size_t i = 0; i < next.triggers.size(); ++i) {
      add(next.triggers[i], next.delta ? &next.delta->triggers.at(i) : nullptr);
    }
  }

  Checkpoint finish() && {
    copy_values(calls_, made_.calls);
    copy_values(sends_, made_.sends);
    copy_values(kept_, made_.kept);
    copy_values(children_, made_.children);
    for (const auto& [name, trigger] : triggers_) {
      std::erase_if(made_.triggers[trigger.position].held,
                    [&released = trigger.released](const ObjectPtr& object) {
                      return released.contains(object->ref().id);
                    });
    }
    return std::move(made_);
  }

 private:
  struct MergedTrigger {
    std::size_t position = 0;                 ///< In `made_`.
    std::unordered_set<ObjectId> released{};  ///< A trigger never gets an ID twice.
  };

  template <class T>
  static void append(std::vector<T>& list, const std::vector<T>& more) {
    list.insert(list.end(), more.begin(), more.end());
  }
  template <class Map, class T>
  static void copy_values(const Map& map, std::vector<T>& list) {
    list.reserve(map.size());
    for (const auto& [key, value] : map) list.push_back(*value);
  }

  void remove(const Checkpoint::Delta& delta) {
    for (const std::uint64_t serial : delta.finished_calls) calls_.erase(serial);
    for (const std::uint64_t number : delta.ended_children) children_.erase(number);
    for (auto left = delta.arrived_sends; left > 0 && !sends_.empty(); --left) {
      sends_.erase(sends_.begin());
    }
  }

  void take_fields(const Checkpoint& next) {
    made_.request = next.request;
    made_.timeout = next.timeout;
    made_.deadline = next.deadline;
    made_.awaited = next.awaited;
    made_.last_serial = next.last_serial;
    made_.invocation_count = next.invocation_count;
    if (!next.tolerated_error.empty()) made_.tolerated_error = next.tolerated_error;
    made_.begun_at = next.begun_at;
    made_.repeats = next.repeats;
    made_.parent = next.parent;
    made_.last_child = next.last_child;
  }

  void add(const TriggerImage& next, const Checkpoint::Delta::Trigger* change) {
    const auto [found, is_new] =
        triggers_.try_emplace(next.name, MergedTrigger{made_.triggers.size()});
    if (is_new) return made_.triggers.push_back(next);
    TriggerImage& image = made_.triggers[found->second.position];
    if (change == nullptr || !change->keeps_state) {
      image.state = next.state;
      image.log.clear();
    }
    if (change != nullptr) {
      found->second.released.insert(change->released.begin(), change->released.end());
    }
    append(image.log, next.log);
    append(image.held, next.held);
    image.last_object = next.last_object;
    image.timer = next.timer;
    image.has_finished = next.has_finished;
    image.is_closed = next.is_closed;
    image.diverted_count = next.diverted_count;
  }

  Checkpoint made_;
  std::map<std::uint64_t, const Checkpoint::Call*> calls_;
  std::multimap<Time, const Checkpoint::Send*> sends_;
  std::map<std::pair<std::string_view, std::string_view>, const Checkpoint::Send*> kept_;
  std::map<std::uint64_t, const ChildCall*> children_;
  std::map<std::string_view, MergedTrigger> triggers_;
};

}  // namespace

void CheckpointLog::add(CheckpointPtr checkpoint) {
  if (!checkpoint->delta) {
    *this = {};
    image_ = std::move(checkpoint);
    return;
  }
  if (!image_ || checkpoint->delta->number != ++last_number_) {
    *this = {};
    return;
  }
  // Merging keeps the deltas from taking much more memory than the image. It costs as much as the
  // image holds, so a larger one waits for more of them.
  constexpr std::size_t fewest_deltas = 8;
  if (deltas_.empty()) most_deltas_ = fewest_deltas + metadata_size(*image_) / delta_overhead;
  deltas_.push_back(std::move(checkpoint));
  if (deltas_.size() < most_deltas_) return;
  image_ = whole();
  deltas_.clear();
}

CheckpointPtr CheckpointLog::whole() const {
  if (deltas_.empty()) return image_;
  CheckpointMerger merger{*image_};
  for (const CheckpointPtr& delta : deltas_) merger.add(*delta);
  return std::make_shared<const Checkpoint>(std::move(merger).finish());
}

}  // namespace sakia::impl
