// Flights that are never oversold, with search counts and photos. See docs/collections.md.
#include <sakia/function.hpp>
#include <sakia/http.hpp>

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace {

std::string required(const sakia::Context& ctx, const std::string& name) {
  const std::string_view value = ctx.param(name).value_or("");
  if (value.empty()) throw sakia::Fatal{"it needs the parameter \"" + name + "\""};
  return std::string{value};
}

/// The keys of passengers start with it and a slash.
std::string flight_of(const sakia::Context& ctx) {
  std::string flight = required(ctx, "flight");
  if (flight.find('/') != std::string::npos) throw sakia::Fatal{"a flight's name has no \"/\""};
  return flight;
}

/// Numbers are kept as text, so that an export can be read and edited.
std::uint64_t number_in(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc{} && end == text.end()) return number;
  throw sakia::Fatal{"\"" + std::string{text} + "\" is not a whole number"};
}

std::uint64_t seats_on(const sakia::Context& ctx, const std::string& flight) {
  const auto left = ctx.collection("seats").get(flight);
  if (!left) throw sakia::Fatal{"there is no flight \"" + flight + "\""};
  return number_in(left->text());
}

void respond_with(sakia::Context& ctx, const std::optional<sakia::Object>& found,
                  const char* type) {
  if (found) return sakia::http::respond(ctx, {200, {{"content-type", type}}}, *found);
  sakia::http::respond(ctx, {404, {{"content-type", "text/plain"}}}, "not found\n");
}

}  // namespace

SAKIA_FUNCTION(open_flight, ctx) {
  const auto seats = ctx.collection("seats");
  const std::string flight = flight_of(ctx);
  if (seats.get(flight)) throw sakia::Fatal{"the flight \"" + flight + "\" is open already"};
  seats.put(flight, std::to_string(number_in(required(ctx, "seats"))));
  ctx.reply("opened\n");
}

SAKIA_FUNCTION(book, ctx) {
  const auto seats = ctx.collection("seats");
  const std::string flight = flight_of(ctx);
  const std::string booking = flight + "/" + required(ctx, "passenger");
  if (!seats.get(booking)) {
    const std::uint64_t left = seats_on(ctx, flight);
    if (left == 0) return ctx.reply("sold out\n");
    seats.put(flight, std::to_string(left - 1));
    seats.put(booking, std::to_string(left));
  }
  if (const auto seat = seats.get(booking)) ctx.reply("seat " + std::string{seat->text()} + "\n");
}

SAKIA_FUNCTION(seats_left, ctx) { ctx.reply(std::to_string(seats_on(ctx, flight_of(ctx))) + "\n"); }

/// Of searches at the same moment, only the last counts: the count says what is popular, no more.
SAKIA_FUNCTION(search, ctx) {
  const auto searches = ctx.collection("searches");
  const std::string flight = flight_of(ctx);
  const auto before = searches.get(flight);
  const std::string count = std::to_string(before ? number_in(before->text()) + 1 : 1);
  searches.put(flight, count);
  ctx.reply(std::to_string(seats_on(ctx, flight)) + " seats left, search " + count + "\n");
}

/// With no input, it takes the photo down.
SAKIA_FUNCTION(add_photo, ctx) {
  const auto photos = ctx.collection("photos");
  if (ctx.inputs().empty() || ctx.input().text().empty())
    return photos.erase(required(ctx, "place"));
  photos.put(required(ctx, "place"), ctx.input());
}

SAKIA_FUNCTION(photo, ctx) {
  if (const auto found = ctx.collection("photos").get(required(ctx, "place"))) ctx.reply(*found);
}

SAKIA_FUNCTION(photo_page, ctx) {
  respond_with(ctx, ctx.collection("photos").get(required(ctx, "place")), "image/jpeg");
}

SAKIA_FUNCTION(flight_page, ctx) {
  const std::string flight = required(ctx, "flight");
  const bool is_flight = flight.find('/') == std::string::npos;
  respond_with(ctx, is_flight ? ctx.collection("seats").get(flight) : std::nullopt, "text/plain");
}
