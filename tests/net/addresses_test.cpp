#include <sakia/error.hpp>
#include "net/http/http_message.hpp"
#include "net/ip_address.hpp"

#include <gtest/gtest.h>

namespace sakia::impl {
namespace {

IpAddress ip(std::string_view text) { return IpAddress::parse(text).value(); }

TEST(IpAddress, PrivateIPv4IsPrivateInEveryForm) {
  for (const std::string text :
       {"0.0.0.0", "0.1.2.3", "10.0.0.0", "10.255.255.255", "100.64.0.1", "100.127.255.255",
        "127.0.0.1", "127.255.0.9", "169.254.0.1", "172.16.0.0", "172.31.255.255", "192.0.0.8",
        "192.168.1.1", "198.19.0.1", "224.0.0.1", "255.255.255.255"}) {
    for (const char* prefix : {"", "::ffff:", "::", "64:ff9b::"}) {
      EXPECT_FALSE(ip(prefix + text).is_public()) << prefix << text;
    }
  }
}

TEST(IpAddress, PrivateIPv6IsPrivate) {
  for (const char* text : {"::", "::1", "0:0:0:0:0:0:0:1", "::FFFF:7f00:1", "fc00::1", "fdff::1",
                           "fe80::1%lo", "febf::1", "fec0::1", "ff02::1",
                           "2002:7f00:1::", "2002:c0a8:101::1", "64:ff9b:1::1", "2001::1"}) {
    EXPECT_FALSE(ip(text).is_public()) << text;
  }
}

TEST(IpAddress, TheirNeighboursArePublic) {
  for (const char* text :
       {"1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "126.255.255.255",
        "128.0.0.0", "169.253.255.255", "172.15.255.255", "172.32.0.0", "192.169.0.0",
        "223.255.255.255", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1", "2002:b00:1::", "2600::1"}) {
    EXPECT_TRUE(ip(text).is_public()) << text;
  }
}

TEST(IpRange, HoldsExactlyTheAddressesWithItsPrefix) {
  for (unsigned bits = 0; bits <= 32; ++bits) {
    const IpRange range = IpRange::parse("10.20.30.40/" + std::to_string(bits));
    for (unsigned flipped = 0; flipped < 32; ++flipped) {
      IpAddress other = ip("10.20.30.40");
      other.bytes[12 + flipped / 8] ^= 0x80 >> (flipped % 8);
      EXPECT_EQ(range.contains(other), flipped >= bits) << bits << " " << flipped;
    }
    EXPECT_FALSE(range.contains(ip("2600::1")));
  }
  EXPECT_TRUE(IpRange::parse("10.0.0.1").contains(ip("::ffff:10.0.0.1")));
  for (const char* text :
       {"", "proxy", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/8x", "10/8", "::/129"}) {
    EXPECT_THROW(IpRange::parse(text), UsageError) << text;
  }
}

TEST(Target, AWholeUrlEndsItsAuthorityAtThePathOrTheQuery) {
  EXPECT_EQ(without_origin("http://a/b?c"), "/b?c");
  EXPECT_EQ(without_origin("http://a"), "/");
  EXPECT_EQ(without_origin("http://a?to=/admin"), "/?to=/admin");
  EXPECT_EQ(without_origin("/go?to=http://a/b"), "/go?to=http://a/b");
  EXPECT_EQ(without_origin("go?to=http://a/b"), "go?to=http://a/b");
  EXPECT_EQ(split_target("HTTP://a:1?b").authority, "a:1");
}

}  // namespace
}  // namespace sakia::impl
