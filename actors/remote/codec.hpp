// Messages as bytes. Unpacking throws `Error`.
#pragma once

#include "actors/remote/messages.hpp"
#include "buckets/packed.hpp"

namespace sakia::impl {

Packed pack_message(const Message& message);
Message unpack_message(std::string_view bytes, const std::vector<ObjectPtr>& objects);

std::string pack_bundle(const Bundle& bundle);
Bundle unpack_bundle(std::string_view bytes);

}  // namespace sakia::impl
