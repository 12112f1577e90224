#pragma once

#include "buckets/store/mapping.hpp"
#include "core/fd.hpp"
#include "core/spinner.hpp"
#include "executor/channel.hpp"
#include "executor/output_watch.hpp"
#include "executor/scratch.hpp"
#include "executor/wire.hpp"

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

struct ChannelFds {
  Fd memory;    ///< Holds the `Channel`.
  Fd doorbell;  ///< An eventfd that wakes the node.
  Fd socket;    ///< Brings segments' files.
};

/// An executor's end of its channel. Its calls block for as long as the node takes.
class NodeLink {
 public:
  explicit NodeLink(ChannelFds fds);

  [[nodiscard]] Channel& channel() const { return channel_; }
  /// A forked child may ask too.
  [[nodiscard]] bool is_cancelled(Ticket ticket) const {
    const auto& cancelled = reinterpret_cast<const Channel*>(inherited_.data())->cancelled;
    return cancelled[ticket % cancelled.size()] == ticket;
  }

  /// Returns false if none came for a second.
  bool await_work_briefly();
  /// If there is none, one of `wake_fds` is readable with the next. Some wakes come in vain.
  bool has_work_or_polls(bool may_spin);
  [[nodiscard]] std::array<int, 2> wake_fds() const { return {socket_.get(), echo_.get()}; }
  /// Ends the process if the node has gone.
  void clear_wakes();
  /// Reads the start of the work ring's next message. Returns the size of its rest, which one of
  /// the next two must take.
  std::size_t receive_invoke(wire::Invoke& invoke);
  /// Appends the rest to `into`, and returns it. Throws `Error` if it does not fit.
  std::string_view receive_work(std::size_t size, Scratch& into) {
    return receive(work_, size, into);
  }
  void skip_work(std::size_t size) { skip(work_, size); }

  /// What follows is about that suspended attempt, or with 0 about the running one.
  void select(Ticket ticket) { selected_ = ticket; }
  /// After an attempt's last record.
  void forget_selection() { selected_ = announced_ = 0; }
  /// Sends a whole frame.
  void publish(std::string_view frame);
  /// Makes sure that the node sees what was published, though the executor has more to do.
  void carry_on();
  /// Makes the node see it at once. Returns false if it had to be woken, and wants this core.
  bool hand_over();

  /// Counts a publication. Returns how long to wait, so that readers and links can keep up.
  Duration pace_publishing(std::size_t size);
  /// Sends a record of that kind, whose rest `fill` appends to a string.
  template <class Fill>
  void tell(wire::Record kind, Fill fill) {
    note_.assign(sizeof(wire::FrameSize), '\0');
    wire::put(note_, kind);
    fill(note_);
    const auto size = static_cast<wire::FrameSize>(note_.size() - sizeof(wire::FrameSize));
    std::memcpy(note_.data(), &size, sizeof size);
    publish(note_);
  }

  /// Appends the answer to the last record to `into`, and returns its body, or none for `absent`.
  /// Throws `Error` if the node refuses.
  std::optional<wire::Reader> await_answer(Scratch& into);
  Fd receive_file();

  /// Sends this process's output to the node from now on. Throws `Error`.
  void redirect_output();
  /// After an attempt that has printed, waits until the node has logged that under its name.
  void settle_output() {
    if (output_ && output_->may_have_printed()) await_logging();
  }

 private:
  std::size_t receive_size(RingReader& ring);
  std::string_view receive(RingReader& ring, std::size_t size, Scratch& into);
  void skip(RingReader& ring, std::size_t size);
  void read(RingReader& ring, std::span<char> into);
  /// Hands the node any news, and then waits briefly for what comes of it.
  template <class Ready>
  bool spin(Ready ready);
  template <class Ready>
  bool wait(ExecutorState state, const timespec* limit, Ready ready);
  void write(std::string_view bytes);
  void ring_doorbell();
  void await_logging();

  Mapping memory_;
  Channel& channel_;
  Mapping inherited_;  ///< The same memory, which forked children can read.
  Fd doorbell_;
  Fd socket_;
  Fd echo_;  ///< An eventfd, for a `wake` packet that `receive_file` has taken.
  bool has_echo_ = false;
  Ticket selected_ = 0;
  Ticket announced_ = 0;  ///< What the node takes to be selected.
  RingReader work_{channel_.work};
  RingReader answers_{channel_.answers};
  RingWriter records_{channel_.records};
  bool node_has_news_ = false;
  Spinner spinner_;
  std::string note_;
  Duration published_until_{};  ///< The `uptime` at which the pace will have caught up.
  std::unique_ptr<OutputWatch> output_;
};

}  // namespace sakia::impl
