#include "actors/remote/mesh/peer_actor.hpp"

#include <sakia/error.hpp>
#include "actors/remote/mesh/inspect.hpp"

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/send.hpp>
#include <caf/type_id.hpp>
#include <caf/typed_event_based_actor.hpp>

#include <span>

CAF_BEGIN_TYPE_ID_BLOCK(sakia, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::Note>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Open>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Close>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Restart>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Tell>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Fetched>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Shortlist>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Routes>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Accepted>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Start>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Returned>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Demand>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Ready>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::CannotLoad>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::News>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Answer>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Want>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Spans>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Run>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Rerun>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Stop>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Found>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Forget>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Started>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Continued>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Committed>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::GaveUp>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Declined>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::Ask>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::FreeSlots>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::WantsStart>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::MayStart>))
CAF_ADD_TYPE_ID(sakia, (sakia::impl::MessageBatch<sakia::impl::message::SpansTaken>))
CAF_END_TYPE_ID_BLOCK(sakia)

namespace sakia::impl {
namespace {

static_assert(caf::id_block::sakia::end - caf::id_block::sakia::begin ==
                  std::variant_size_v<Message>,
              "every message needs a type ID");

class PeerActorImpl final : public PeerActor::base {
 public:
  PeerActorImpl(caf::actor_config& config, PeerHandler* handler, PeerId peer,
                LinkHandler::EndSession end_session)
      : PeerActor::base{config},
        handler_{*handler},
        peer_{std::move(peer)},
        end_session_{std::move(end_session)} {}

  const char* name() const override { return "peer"; }

 private:
  behavior_type make_behavior() override {
    set_down_handler([this](const caf::down_msg& down) { on_down(down); });
    set_default_handler([this](caf::scheduled_actor*, caf::message_view&) {
      end_session_(broken_protocol_text);
      return caf::result<caf::message>{caf::message{}};
    });
    return handlers(std::type_identity<Message>{});
  }

  template <class... Body>
  behavior_type handlers(std::type_identity<std::variant<Body...>> /*messages*/) {
    return {handler_of<Body>()...,
            [this](caf::connect_atom, const caf::strong_actor_ptr& remote) { on_up(remote); }};
  }

  template <class Body>
  auto handler_of() {
    return [this](MessageBatch<Body>& batch) {
      try {
        if (!is_up_) throw Error{broken_protocol_text};
        deliver(batch.messages);
        deliver(batch.free_slots);
      } catch (const Error& error) {
        end_session_(error.what());
      }
    };
  }

  void deliver(auto& messages) {
    for (auto& [body, envelope] : messages) {
      handler_.on_message(peer_, {std::move(body), std::move(envelope)});
    }
  }

  void on_up(const caf::strong_actor_ptr& remote) {
    if (std::exchange(is_up_, true)) return end_session_(broken_protocol_text);
    monitor(remote);
    handler_.on_up(peer_, caf::actor_cast<PeerActor>(remote));
  }

  void on_down(const caf::down_msg& down) {
    // The link gives its reason in words. BASP has none, and only hangs up on a broken frame.
    const bool has_words = down.reason && down.reason.context().match_elements<std::string>();
    const std::string reason =
        has_words ? down.reason.context().get_as<std::string>(0) : broken_protocol_text;
    end_session_(reason);
    if (is_up_) handler_.on_down(peer_, reason);
    quit();
  }

  PeerHandler& handler_;
  const PeerId peer_;
  const LinkHandler::EndSession end_session_;
  bool is_up_ = false;
};

/// Moves the first messages, as long as they have that type.
template <class Body>
void take_leading(std::span<PeerMessage>& from, std::vector<std::pair<Body, Envelope>>& to) {
  for (; !from.empty() && std::holds_alternative<Body>(from[0].body); from = from.subspan(1)) {
    to.emplace_back(std::get<Body>(std::move(from[0].body)), std::move(from[0].envelope));
  }
}

}  // namespace

void send_messages(const PeerActor& to, std::vector<PeerMessage> messages) {
  std::span<PeerMessage> rest{messages};
  const auto send_batch = [&]<class Body>(const Body& /*first*/) {
    MessageBatch<Body> batch;
    take_leading(rest, batch.messages);
    take_leading(rest, batch.free_slots);
    caf::anon_send(to, std::move(batch));
  };
  while (!rest.empty()) std::visit(send_batch, rest.front().body);
}

void PeerHandler::add_types(caf::actor_system_config& config) {
  config.add_message_types<caf::id_block::sakia>();
}

caf::strong_actor_ptr PeerHandler::spawn(caf::actor_system& system, const PeerId& peer,
                                         EndSession end_session) {
  return caf::actor_cast<caf::strong_actor_ptr>(
      system.spawn<PeerActorImpl, caf::hidden>(this, peer, std::move(end_session)));
}

}  // namespace sakia::impl
