#include "buckets/workflow/record_splitter.hpp"

#include <sakia/error.hpp>

#include <algorithm>

namespace sakia::impl {

std::size_t RecordSplitter::Piece::size() const {
  return form == Form::lines ? inputs.front()->payload().size() : inputs.size();
}

std::size_t RecordSplitter::Piece::record_from(std::size_t at) const {
  if (form != Form::lines || at == 0) return std::min(at, size());
  return std::min(inputs.front()->payload().bytes().find('\n', at - 1), size() - 1) + 1;
}

std::size_t RecordSplitter::Piece::record_at(std::size_t at) const {
  if (form != Form::lines || at == 0) return at;
  return inputs.front()->payload().bytes().rfind('\n', at - 1) + 1;
}

void RecordSplitter::add_running(std::vector<ObjectPtr> inputs, Form form) {
  running_ = pieces_.insert(pieces_.begin(), {std::move(inputs), form});
  run_ = Run::all_attempts;
}

void RecordSplitter::add_waiting(std::vector<ObjectPtr> inputs, Form form) {
  pieces_.push_back({std::move(inputs), form});
}

void RecordSplitter::add_failed(std::vector<ObjectPtr> inputs, std::string error) {
  pieces_.push_back({.inputs = std::move(inputs), .had_all_attempts = true});
  suspect(pieces_.back(), std::move(error));
}

bool RecordSplitter::on_failure(const std::string& error) {
  const Place piece = *running_;
  const bool is_left = terms_.has_on_failure && piece->is_single();
  if (is_left) {
    pieces_.erase(piece);
  } else if (!piece->is_single()) {
    std::vector<std::size_t> places{piece->record_from(1)};
    for (std::size_t i = 1; i < parts; ++i) {
      places.push_back(piece->record_at(piece->size() * i / parts));
    }
    // The first record is cut off only if no other cut falls inside.
    if (places.back() > 0) places.erase(places.begin());
    std::ranges::sort(places);
    cut(piece, places);
  } else if (run_ == Run::last) {
    piece->error = error;
    give_up(piece);
  } else {
    piece->had_all_attempts = piece->had_all_attempts || run_ == Run::all_attempts;
    if (run_ == Run::probe) ++probes_;
    suspect(*piece, error);
  }
  running_.reset();
  return !is_left;
}

void RecordSplitter::suspect(Piece& piece, std::string error) {
  ++health_.failures_in_a_row;
  if (!piece.is_suspect()) piece.successes = health_.successes;
  piece.error = last_error_ = std::move(error);
}

void RecordSplitter::give_up(Place piece) {
  set_aside.push_back({std::move(piece->inputs), std::move(piece->error), piece->form});
  pieces_.erase(piece);
}

std::optional<RecordSplitter::Try> RecordSplitter::next() {
  if (running_) return std::nullopt;
  const bool fails_on_all = health_.failures_in_a_row > patience && !terms_.has_on_failure;
  if (!fails_on_all || pieces_.empty()) probes_ = 0;
  const auto cleared = std::ranges::find_if(pieces_, [this](const Piece& piece) {
    return piece.is_suspect() && piece.successes < health_.successes;
  });
  if (cleared != pieces_.end()) return start(cleared, Run::last);

  const auto untried = std::ranges::find_if_not(pieces_, &Piece::is_suspect);
  const bool has_untried = untried != pieces_.end();
  if (fails_on_all && !pieces_.empty() && (has_untried || !terms_.is_bounded)) return probe();
  if (has_untried) {
    const bool is_final = untried->form == Form::whole || terms_.has_on_failure;
    return start(untried, is_final && untried->is_single() ? Run::all_attempts : Run::one_attempt);
  }
  while (!pieces_.empty() && pieces_.front().had_all_attempts) give_up(pieces_.begin());
  if (pieces_.empty()) return std::nullopt;
  return start(pieces_.begin(), Run::last);
}

RecordSplitter::Try RecordSplitter::probe() {
  if (terms_.is_bounded && probes_ >= most_probes) {
    throw Error{"every record that was tried has failed; the last: " + last_error_};
  }
  // The middle of the largest piece is the farthest from what has failed.
  auto piece = std::ranges::max_element(
      pieces_, {}, [](const Piece& one) { return one.is_suspect() ? 0 : one.size(); });
  if (piece->is_suspect()) {
    piece = std::next(pieces_.begin(), static_cast<std::ptrdiff_t>(probes_ % pieces_.size()));
  } else if (!piece->is_single()) {
    const std::size_t from = piece->record_at(piece->size() / 2);
    piece = cut(piece, {from, piece->record_from(from + 1)});
    if (from > 0) ++piece;
  }
  Try made = start(piece, Run::probe);
  if (probes_ >= quick_probes && !terms_.is_bounded) {
    constexpr Duration first_pause = std::chrono::milliseconds{50};
    made.pause = std::min(longest_pause, first_pause * (1 << std::min(probes_ - quick_probes, 8U)));
  }
  return made;
}

RecordSplitter::Try RecordSplitter::start(Place piece, Run run) {
  running_ = piece;
  run_ = run;
  return {piece->inputs, run == Run::all_attempts || run == Run::last};
}

RecordSplitter::Place RecordSplitter::cut(Place piece, const std::vector<std::size_t>& places) {
  std::list<Piece> made;
  std::size_t from = 0;
  for (const std::size_t to : places) {
    if (to > from) made.push_back(part_of(*piece, std::exchange(from, to), to));
  }
  if (from < piece->size()) made.push_back(part_of(*piece, from, piece->size()));
  const auto first = made.begin();
  pieces_.splice(pieces_.erase(piece), made);
  return first;
}

RecordSplitter::Piece RecordSplitter::part_of(const Piece& piece, std::size_t from,
                                              std::size_t to) const {
  if (piece.form != Form::lines) {
    const std::span part = std::span{piece.inputs}.subspan(from, to - from);
    return {{part.begin(), part.end()}, piece.form};
  }
  const StoredObject& whole = *piece.inputs.front();
  const Payload& bytes = whole.payload();
  const auto part = store_.make_object(
      whole.ref(), to - from <= inline_size || !bytes.block()
                       ? Payload{bytes.bytes().substr(from, to - from)}
                       : Payload{bytes.block(), bytes.offset() + from, to - from});
  part->assign(ObjectId{static_cast<std::uint64_t>(whole.ref().id) + from});
  return {{part}, Form::lines};
}

std::vector<std::vector<ObjectPtr>> RecordSplitter::waiting() const {
  std::vector<std::vector<ObjectPtr>> all;
  for (const Piece& piece : pieces_) {
    if (!running_ || &piece != &**running_) all.push_back(piece.inputs);
  }
  return all;
}

}  // namespace sakia::impl
