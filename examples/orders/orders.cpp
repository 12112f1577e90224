#include <sakia/function.hpp>
#include "bank.hpp"

#include <sstream>
#include <string>

struct Order {
  std::string item;
  long price = 0;

  [[nodiscard]] std::string text() const { return item + " " + std::to_string(price); }

  MSGPACK_DEFINE(item, price)
};

SAKIA_FUNCTION(place, ctx) {
  Order order;
  std::istringstream words{std::string{ctx.input().text()}};
  if (!(words >> order.item >> order.price) || order.price <= 0) {
    throw sakia::Fatal{"an order is an item and a price, such as \"book 12\""};
  }
  ctx.send_value(order.price < 1000 ? "accepted" : "review", order, {.key = "order"});
}

SAKIA_FUNCTION(decide, ctx) {
  if (ctx.inputs()[1].text() != "yes") return ctx.reply("declined\n");
  ctx.send("accepted", ctx.input());
}

SAKIA_FUNCTION(charge, ctx) {
  // The same in every attempt, also after a restart, so the bank books it once.
  bank::transfer(ctx.invocation_id(), "charge " + ctx.input().as<Order>().text());
  ctx.send("paid", ctx.input(), {.key = "receipt"});
}

SAKIA_FUNCTION(ship, ctx) {
  const auto order = ctx.input().as<Order>();
  if (order.item.starts_with("unicorn")) throw sakia::Fatal{"out of stock"};
  ctx.reply("shipped " + order.text() + "\n");
}

SAKIA_FUNCTION(refund, ctx) {
  const auto order = ctx.input().as<Order>();
  bank::transfer(ctx.invocation_id(), "refund " + order.text());
  ctx.reply("refunded " + order.text() + ": " + std::string{ctx.inputs()[1].text()} + "\n");
}
