// The arithmetic of PageRank, in plain C++. pagerank.cpp makes a workflow of it.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace pages {

/// They sort by target, so that a run of links adds up the ranks of a run of pages.
struct Link {
  std::uint32_t to = 0;
  std::uint32_t from = 0;

  friend auto operator<=>(const Link&, const Link&) = default;
};

/// They sort from the highest rank down.
struct Page {
  double rank = 0;
  std::uint32_t id = 0;
  std::uint32_t links = 0;  ///< That start here.

  friend bool operator<(const Page& a, const Page& b) {
    return std::tie(b.rank, a.id) < std::tie(a.rank, b.id);
  }
};

/// The rank that some links bring to a page.
struct Share {
  double rank = 0;
  std::uint64_t page = 0;
};

/// Each line has the numbers of two pages, or is empty, or starts with "#".
inline std::vector<Link> parse(std::string_view text) {
  constexpr std::uint32_t most_pages = 100'000'000;
  const auto ends_line = [](char letter) { return letter == '\n' || letter == '\r'; };
  std::vector<Link> links;
  for (std::size_t number = 1; !text.empty(); ++number) {
    std::string_view line{text.begin(), std::ranges::find_if(text, ends_line)};
    text.remove_prefix(line.size());
    if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
    const auto is_at_end = [&line] {
      line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
      return line.empty();
    };
    const auto take = [&](std::uint32_t& page) {
      if (is_at_end()) return false;
      const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), page);
      line.remove_prefix(static_cast<std::size_t>(end - line.data()));
      return error == std::errc{} && page < most_pages;
    };
    if (is_at_end() || line.front() == '#') continue;
    Link& link = links.emplace_back();
    if (take(link.from) && take(link.to) && is_at_end()) continue;
    throw std::invalid_argument{"line " + std::to_string(number) +
                                " is not two numbers below 100000000, with blanks between them"};
  }
  return links;
}

/// Views of `count` parts of about the same size.
inline constexpr auto split = [](const auto& items, std::size_t count) {
  std::vector<decltype(std::span{items})> parts;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t first = items.size() * i / count;
    parts.push_back(std::span{items}.subspan(first, items.size() * (i + 1) / count - first));
  }
  return parts;
};

/// All pages up to the highest number, with equal ranks.
inline std::vector<Page> first_ranks(std::span<const Link> links) {
  std::uint32_t count = 0;
  for (const Link& link : links) count = std::max({count, link.from + 1, link.to + 1});
  std::vector<Page> all;
  for (std::uint32_t id = 0; id < count; ++id) all.push_back({1.0 / count, id});
  for (const Link& link : links) ++all[link.from].links;
  return all;
}

inline std::vector<Share> follow(std::span<const Link> links, std::span<const Page> all) {
  std::vector<Share> shares;
  for (const Link& link : links) {
    if (shares.empty() || shares.back().page != link.to) shares.push_back({0, link.to});
    shares.back().rank += all[link.from].rank / all[link.from].links;
  }
  return shares;
}

/// A page with no links gives its rank to all pages.
inline constexpr auto update = [](std::span<const Page> old, const auto& shares, double damping) {
  double for_all = 1 - damping;
  for (const Page& page : old) for_all += page.links == 0 ? damping * page.rank : 0;
  std::vector<Page> all(old.begin(), old.end());
  for (Page& page : all) page.rank = for_all / static_cast<double>(all.size());
  for (const auto& part : shares) {
    for (const Share& share : part) all[share.page].rank += damping * share.rank;
  }
  return all;
};

inline bool has_settled(std::span<const Page> old, std::span<const Page> next, double tolerance) {
  double change = 0;
  for (std::size_t i = 0; i < old.size(); ++i) change += std::abs(next[i].rank - old[i].rank);
  return change < tolerance;
}

/// A line for each page, with its number and its rank.
inline std::string report(std::span<const Page> all) {
  std::string text;
  std::array<char, 32> digits{};
  for (const Page& page : all) {
    char* end = std::to_chars(digits.data(), digits.data() + digits.size(), page.rank,
                              std::chars_format::general, 6)
                    .ptr;
    text.append(std::to_string(page.id)).append(" ").append(digits.data(), end).append("\n");
  }
  return text;
}

}  // namespace pages
