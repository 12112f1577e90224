// The actors' interfaces. Work travels in batches, one message for all that a turn has gathered,
// and objects by reference. These messages never leave the process.
//
// Who supervises whom:
//   coordinator ─┬─ scheduler ── executors
//                ├─ archive
//                ├─ each app's buckets ── users' bucket actors
//                └─ each app's zygote
//
// Each shard has such a tree. One that joins a version uses the zygote and the archive of the shard
// that has loaded it, its loader.
#pragma once

#include "actors/attempts.hpp"
#include "actors/cluster_scheduling.hpp"
#include "actors/context.hpp"
#include "actors/coordinator/calls.hpp"
#include "actors/coordinator/joint_batch.hpp"
#include "actors/executor/executor_link.hpp"
#include "actors/remote/messages.hpp"
#include "actors/scheduler/places.hpp"
#include "buckets/work.hpp"
#include "core/log.hpp"
#include "executor/app_processes.hpp"

#include <caf/allowed_unsafe_message_type.hpp>
#include <caf/typed_actor.hpp>

#include <functional>
#include <future>
#include <memory>
#include <string>
#include <vector>

namespace sakia::impl {

namespace msg {

/// From the loop: an alarm has come, or a descriptor is readable.
struct Tick {};

struct Load {
  AppPtr app;
  std::shared_ptr<AppProcesses> processes;  ///< With the code loaded.
  OutcomeHandler on_firing;
};
struct Calls {
  std::shared_ptr<JointBatch<CoordinatorCall>> batch;
};
struct Skip {
  Duration duration{};
  std::shared_ptr<std::promise<Time>> done;
};
struct RenewSecrets {
  std::string app;
  std::shared_ptr<void> done;
};
struct NewsBatch {
  Incarnation from{};
  AppId app{};
  std::vector<News> news;
  std::vector<ReplicaCall> replica_calls{};
  std::vector<Persist> collection_writes{};
};
/// Outside a server: the archive has stored an engine's writes to collections, or says why not.
struct Written {
  Incarnation writer{};
  AppId app{};
  std::weak_ptr<ReplicationCoordinator> replication;
  ProposalId proposal{};
  std::string error{};
};

struct Events {
  std::vector<Event> events;
};
struct Orders {
  Incarnation from{};
  std::vector<Order> orders;
};
struct Reports {
  Incarnation from{};
  ExecutorId executor{};
  std::vector<Report> reports;
};

/// The result of starting a launcher: its processes, or an error.
struct Launched {
  std::shared_ptr<AppProcesses> processes;
  std::string error;
};
/// A server's app has a zygote and no executor, or has stopped being so.
struct ZygoteIdle {
  Incarnation from{};
  bool is_idle = false;
};
struct Sleep {};
struct Replaced {};
/// The executor's descriptors, for the zygote.
struct Fork {
  ExecutorId executor{};
  std::shared_ptr<ChannelFds> fds;
};
struct Forked {
  std::shared_ptr<Fd> process;
};
/// The process has ended or is about to, or will never start.
struct Ended {
  std::string cause;
};

struct Persists {
  AppPtr app;
  std::vector<Persist> persists{};
};
struct LoadPersisted {
  AppPtr app;
  ExecutorLink::Load name;
};
struct Found {
  ObjectPtr object;
  std::string error;
  std::optional<ExecutorLink::Load> or_else{};  ///< For the archive, if there is no object.
  std::uint64_t number = 0;                     ///< That of the `LookUp`.
};

// Between the router, which the coordinator has, and the other actors.
struct RouterCommands {
  Incarnation to{};
  std::vector<RouterCommand> commands;
};
struct Scheduled {
  Incarnation from{};
  AppId app{};
  SchedulerReport report;
};
/// A function looks up an object, which may be on another node.
struct LookUp {
  Incarnation from{};
  AppId app{};
  InvocationKey asker;
  ExecutorLink::Question question;
  std::uint64_t number = 0;
};
/// Only the engine is asked, and not the archive.
struct Find {
  RequestId request;
  message::Question question;
};
/// Attempts of a version that another node coordinates.
struct Spans {
  AppId app{};
  std::vector<message::Span> spans;
};

// Between shards.

/// One start of a version's actors, on any shard.
struct Member {
  AppId app{};
  Incarnation incarnation{};
};

/// Asks for the version's zygote and archive.
struct Attach {
  AppId loaded{};
  Member member;
};

/// Its executors are gone.
struct Detach {
  AppId loaded{};
  Member member;
};

/// The loader's actors start again, and so must the member's. With no cause, the version is gone.
struct Expelled {
  Member member;
  std::string cause{};
};

struct Claim {
  AppId loaded{};
  Member member;
  PlaceClaim claim;
};

struct Grant {
  Incarnation to{};
  PlaceGrant grant;
};

struct Join;
struct Attached;
struct AddApp;
struct NewZygote;

}  // namespace msg

// clang-format off
using BucketsActor = caf::typed_actor<
    caf::reacts_to<msg::Events>,                             // Applies them to its engine.
    caf::replies_to<ExecutorLink::Get>::with<msg::Found>,    // For `Context::get`.
    caf::replies_to<msg::LoadPersisted>::with<msg::Found>,   // For `Context::load`.
    caf::replies_to<msg::Find>::with<msg::Found>,            // From the coordinator, in a cluster.
    caf::reacts_to<msg::Tick>>;

using ExecutorActor = caf::typed_actor<
    caf::reacts_to<Command>,         // From the scheduler, and `Stop` from the zygote's actor too.
    caf::reacts_to<msg::Forked>,     // From the zygote's actor: the process exists.
    caf::reacts_to<msg::Ended>,      // From the zygote's actor.
    caf::reacts_to<msg::Found>,      // From the coordinator: answers `LookUp`.
    caf::reacts_to<msg::Tick>>;

using ZygoteActor = caf::typed_actor<
    caf::reacts_to<msg::Fork>,       // From an executor's actor: start its process.
    caf::reacts_to<msg::Launched>,   // From the thread that it started for that.
    caf::reacts_to<msg::Sleep>,      // From the scheduler: end the zygote, if it is still idle.
    caf::reacts_to<msg::Replaced>,   // From the scheduler: exit once the executors have.
    caf::reacts_to<msg::Tick>>;

using SchedulerActor = caf::typed_actor<
    caf::reacts_to<msg::AddApp>,     // From the coordinator. It lasts as long as the app's buckets.
    caf::reacts_to<msg::NewZygote>,  // From the coordinator: replace the app's executors.
    caf::reacts_to<msg::Orders>,     // From an app's buckets.
    caf::reacts_to<msg::Reports>,    // From an executor's actor. Its `down_msg` follows the last.
    caf::reacts_to<msg::ZygoteIdle>, // From a zygote's actor.
    caf::reacts_to<msg::Grant>,      // From the loader's coordinator: places for executors.
    caf::reacts_to<msg::RouterCommands>,  // From the coordinator, in a cluster.
    caf::reacts_to<msg::Tick>>;

using ArchiveActor = caf::typed_actor<
    caf::reacts_to<msg::Persists>,                           // Sends `Events` back once written.
    caf::replies_to<msg::LoadPersisted>::with<msg::Found>,   // For `Context::load`.
    caf::reacts_to<msg::Tick>>;                              // From itself: write what came.

using CoordinatorActor = caf::typed_actor<
    caf::reacts_to<msg::Load>,       // These five are the calls of `Node`.
    caf::reacts_to<msg::Join>,
    caf::reacts_to<msg::Calls>,
    caf::reacts_to<msg::Skip>,
    caf::reacts_to<msg::RenewSecrets>,
    caf::reacts_to<CoordinatorCall>, // From a thread that has finished a write.
    caf::reacts_to<msg::Written>,    // From the archive.
    caf::reacts_to<msg::NewsBatch>,  // From an app's buckets.
    caf::reacts_to<msg::Scheduled>,  // From the scheduler, in a cluster.
    caf::reacts_to<msg::LookUp>,     // These two are from an executor's actor, in a cluster.
    caf::reacts_to<msg::Spans>,
    caf::reacts_to<msg::Attach>,     // These two are from a shard that has joined a version.
    caf::reacts_to<msg::Detach>,
    caf::reacts_to<msg::Attached>,   // From the loader: answers `Attach`, and names each new zygote.
    caf::reacts_to<msg::Expelled>,   // From the loader.
    caf::reacts_to<msg::Claim>,      // From any shard's scheduler, to the loader.
    caf::reacts_to<msg::Tick>>;
// clang-format on

class Attachment;

/// What the actors of one start of an app know of their surroundings.
struct AppLinks {
  NodeContext* node = nullptr;
  AppPtr app;
  Incarnation incarnation{};
  CoordinatorActor coordinator;
  SchedulerActor scheduler;
  ArchiveActor archive;
  std::shared_ptr<Attachment> attachment{};  ///< Set if another shard has loaded the version.
};

struct msg::Join {
  AppPtr app;  ///< Without its setup.
  CoordinatorActor loader;
  AppId loaded{};
  OutcomeHandler on_firing;
};

struct msg::Attached {
  Member member;
  AppPtr loaded;
  ZygoteActor zygote;
  ArchiveActor archive;
};

struct msg::AddApp {
  AppLinks links;
  ZygoteActor zygote;
  BucketsActor buckets;
};

struct msg::NewZygote {
  AppLinks links;
  ZygoteActor zygote;
};

}  // namespace sakia::impl

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::Command)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::CoordinatorCall)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::ExecutorExit)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::ExecutorLink::Get)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::AddApp)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Attach)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Attached)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Calls)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Claim)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Detach)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Ended)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Events)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Expelled)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Find)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Fork)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Forked)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Found)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Grant)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Join)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Launched)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Load)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::LoadPersisted)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::LookUp)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::NewsBatch)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::NewZygote)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Orders)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Persists)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::RenewSecrets)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Replaced)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Reports)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::RouterCommands)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Scheduled)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Skip)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Sleep)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Spans)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Tick)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::Written)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(sakia::impl::msg::ZygoteIdle)
