// How an app gets into etcd's list of apps, with a tag that no other has.
#pragma once

#include "buckets/durable_store.hpp"
#include "net/etcd/membership.hpp"

#include <functional>
#include <memory>
#include <string>

namespace sakia::impl {

/// Blocks until the node's view passes the test, and gives that view. Throws `Error`.
using AwaitView = std::function<std::shared_ptr<const ClusterView>(
    const std::function<bool(const ClusterView&)>&)>;

/// Lists a claimed app with no versions. If its `store` has requests, it gets their tag back. Of
/// two apps that take one tag at once, the later sees the earlier in its view, and takes another.
/// It blocks, and throws `Error`.
void list_new_app(Membership& membership, const AwaitView& await_view, const std::string& app,
                  Revision epoch, DurableStore& store);

}  // namespace sakia::impl
