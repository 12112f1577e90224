#include "server/api/bodies.hpp"

#include "buckets/store/segment.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "net/http/multipart.hpp"
#include "net/http/syntax_check.hpp"
#include "server/api/json.hpp"
#include "server/api/timestamp.hpp"

namespace sakia::impl {
namespace {

using Kind = BodyFormat::Kind;

Kind kind_of(std::string_view type) {
  constexpr std::string_view multipart = "multipart/";
  if (equal_ignoring_case(type.substr(0, multipart.size()), multipart)) return Kind::multipart;
  if (equal_ignoring_case(type, objects_media_type)) return Kind::objects;
  if (equal_ignoring_case(type, "application/json")) return Kind::json;
  for (const char* name :
       {"application/msgpack", "application/x-msgpack", "application/vnd.msgpack"}) {
    if (equal_ignoring_case(type, name)) return Kind::msgpack;
  }
  return Kind::plain;
}

class ObjectsReader final : public BodyReader, private ObjectSink {
 public:
  ObjectsReader(BodyFormat format, AdmittedInput admitted_input,
                std::function<void(AdmittedInput)> done)
      : format_{std::move(format)},
        admitted_input_{std::move(admitted_input)},
        done_{std::move(done)} {
    if (format_.kind == Kind::multipart)
      multipart_.emplace(format_.content_type, sink(), format_.numbers_files);
    if (format_.kind == Kind::objects) stream_.emplace(sink());
  }

  void feed(std::string_view bytes) override {
    if (multipart_) return multipart_->feed(bytes);
    if (stream_) return stream_->feed(bytes);
    if (!std::exchange(has_begun_, true)) {
      if (format_.kind == Kind::json) check_ = make_json_check();
      if (format_.kind == Kind::msgpack) check_ = make_msgpack_check();
      begin_object(std::move(format_.head));
    }
    if (check_) check_->feed(bytes);
    append(bytes);
  }

  void finish() override {
    if (multipart_) multipart_->finish();
    if (stream_) stream_->finish();
    if (check_) check_->finish();
    if (format_.is_one_object()) {
      if (!has_begun_) begin_object(std::move(format_.head));
      end_object();
    }
    done_(std::move(admitted_input_));
  }

 private:
  ObjectSink& sink() { return *this; }

  void begin_object(ObjectHead head) override {
    admitted_input_.begin(
        {.key = std::move(head.key), .group = std::move(head.group), .event_time = head.event_time},
        head.size);
  }
  void append(std::string_view bytes) override { admitted_input_.append(bytes); }
  void end_object() override { admitted_input_.end(); }

  BodyFormat format_;
  AdmittedInput admitted_input_;
  std::function<void(AdmittedInput)> done_;
  std::optional<MultipartParser> multipart_;
  std::optional<ObjectStreamParser> stream_;
  std::unique_ptr<SyntaxCheck> check_;
  bool has_begun_ = false;
};

/// Whether a body of unknown size could ever be taken shows only at its end. So once there is no
/// room for it, this lets go of what it has, and only counts the rest.
class ChunkedReader final : public BodyReader {
 public:
  ChunkedReader(std::unique_ptr<BodyReader> reader, std::uint64_t capacity)
      : reader_{std::move(reader)}, capacity_{capacity} {}

  void feed(std::string_view bytes) override {
    size_ += bytes.size();
    try {
      if (reader_) return reader_->feed(bytes);
    } catch (const Refused& refused) {
      if (refused.refusal().kind != Refusal::Kind::overloaded) throw;
      overload_ = refused.what();
      reader_.reset();
    }
    if (size_ <= capacity_) return;
    throw Refused{Refusal::Kind::too_large,
                  "the body passes the " + format_size(capacity_) +
                      " that the store could take (raise --store-size or --spill-quota)"};
  }

  void finish() override {
    if (!reader_) throw Refused{Refusal::Kind::overloaded, overload_};
    reader_->finish();
  }

 private:
  std::unique_ptr<BodyReader> reader_;
  const std::uint64_t capacity_;
  std::uint64_t size_ = 0;
  std::string overload_;
};

class WholeBodyReader final : public BodyReader {
 public:
  WholeBodyReader(std::size_t most, std::function<void(std::string_view)> done)
      : most_{most}, done_{std::move(done)} {}

  void feed(std::string_view bytes) override {
    if (body_.size() + bytes.size() > most_) {
      throw HttpError{413, "this route takes a body of at most " + format_size(most_)};
    }
    body_ += bytes;
  }
  void finish() override { done_(body_); }

 private:
  std::size_t most_;
  std::function<void(std::string_view)> done_;
  std::string body_;
};

/// Lets go of each reply once it is sent.
class ReplySource final : public BodySource {
 public:
  ReplySource(std::vector<ObjectPtr> replies, ResultFormat format)
      : replies_{std::move(replies)}, format_{format} {
    for (const ObjectPtr& reply : replies_)
      size_ += head_of(*reply).size() + reply->payload().size();
  }

  [[nodiscard]] std::optional<std::uint64_t> size() const override { return size_; }

  std::string_view next() override {
    forget_last_piece();
    while (unsent_.empty()) {
      if (next_ == replies_.size()) return {};
      current_ = std::move(replies_[next_++]);
      unsent_ = current_->payload().bytes();
      head_ = head_of(*current_);
      if (!head_.empty()) return head_;
    }
    last_piece_ = unsent_.substr(0, piece_size);
    unsent_.remove_prefix(last_piece_.size());
    return last_piece_;
  }

 private:
  static constexpr std::size_t piece_size = 4 * limits::mib;

  [[nodiscard]] std::string head_of(const StoredObject& reply) const {
    if (format_ == ResultFormat::bytes) return {};
    const ObjectRef& ref = reply.ref();
    return encode_object_head(ref.key, ref.group, ref.event_time, reply.payload().size());
  }

  /// What lives on disk must not pile up in this process's memory.
  void forget_last_piece() {
    const std::string_view piece = std::exchange(last_piece_, {});
    if (piece.empty() || !current_->payload().block()) return;
    const Segment& segment = *current_->payload().block()->segment();
    if (segment.kind() == SegmentKind::memory) return;
    segment.mapping().forget(piece.data() - segment.mapping().data(), piece.size());
  }

  std::vector<ObjectPtr> replies_;
  const ResultFormat format_;
  std::uint64_t size_ = 0;
  std::size_t next_ = 0;
  ObjectPtr current_;
  std::string head_;
  std::string_view unsent_;
  std::string_view last_piece_;
};

}  // namespace

BodyFormat::BodyFormat(const HttpRequest& request, const Query& query) {
  const std::string_view encoding = request.field("Content-Encoding").value_or("identity");
  if (!equal_ignoring_case(encoding, "identity")) {
    throw HttpError{415, "the body is encoded as " + quote(encoding) + "; send it as it is"};
  }
  const std::string_view type = request.field("Content-Type").value_or("");
  kind = kind_of(without_parameters(type));
  if (kind == Kind::multipart) content_type = type;

  const std::string* key = query.find("key");
  const std::string* group = query.find("group");
  head = {key != nullptr ? *key : "", group != nullptr ? *group : "",
          query.parsed("event_time", parse_timestamp), request.body_size};
  if (!is_one_object() && (key != nullptr || group != nullptr || head.event_time)) {
    throw UsageError{
        "key, group and event_time label a plain body; this one labels its own objects"};
  }
}

std::unique_ptr<BodyReader> read_objects(BodyFormat format, AdmittedInput admitted_input,
                                         std::function<void(AdmittedInput)> done) {
  const bool is_chunked = !format.head.size;
  const std::uint64_t capacity = admitted_input.capacity(format.is_one_object());
  auto reader = std::make_unique<ObjectsReader>(std::move(format), std::move(admitted_input),
                                                std::move(done));
  if (!is_chunked) return reader;
  return std::make_unique<ChunkedReader>(std::move(reader), capacity);
}

std::unique_ptr<BodyReader> read_whole_body(std::size_t most,
                                            std::function<void(std::string_view)> done) {
  return std::make_unique<WholeBodyReader>(most, std::move(done));
}

ResultFormat accepted_format(const HttpRequest& request) {
  for (const auto& [name, value] : request.fields) {
    if (!equal_ignoring_case(name, "Accept")) continue;
    for (std::string_view rest = value; !rest.empty();) {
      const std::string_view range = take_until(rest, ',');
      if (!equal_ignoring_case(without_parameters(range), objects_media_type)) continue;
      const std::string quality = field_parameter(range, "q").value_or("1");
      if (quality.find_first_not_of("0.") != std::string::npos) return ResultFormat::objects;
    }
  }
  return ResultFormat::bytes;
}

std::unique_ptr<BodySource> body_of(std::vector<ObjectPtr> replies) {
  return std::make_unique<ReplySource>(std::move(replies), ResultFormat::bytes);
}

HttpResponse result_response(RequestResult result, ResultFormat format) {
  const bool has_succeeded = result.state == RequestState::succeeded;
  const std::string_view type =
      format == ResultFormat::objects ? objects_media_type : "application/octet-stream";
  HttpResponse response = has_succeeded ? typed_response(200, type) : problem(result);
  response.add_field("Sakia-Request-Id", to_string(result.id));
  if (has_succeeded)
    response.source = std::make_unique<ReplySource>(std::move(result.replies), format);
  return response;
}

}  // namespace sakia::impl
