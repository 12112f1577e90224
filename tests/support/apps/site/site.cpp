#include <sakia/http.hpp>

namespace http = sakia::http;

SAKIA_FUNCTION(cpp_route, ctx) {
  http::Request request{ctx};
  const std::string_view action = ctx.param("action").value_or("");
  if (action == "echo") {
    const std::string text = request.method + " " + request.origin + request.path + " " +
                             request.query_value("q").value_or("-") + " " +
                             std::string{request.cookie("b").value_or("-")} + " " +
                             std::string{ctx.input().text()};
    http::respond(ctx, {201, {{"Set-Cookie", "a=1"}, {"Set-Cookie", "b=2"}}}, text);
  } else if (action == "header") {
    const auto value_of = [&](const char* name) { return request.query_value(name).value(); };
    http::respond(ctx, {200, {{value_of("name"), value_of("value")}}}, "body");
  } else if (action == "rewrite") {
    request.method = "PUT";
    request.path = "/rewritten";
    request.headers.set("X-Added", request.query_value("value").value());
    http::pass_on(ctx, request, "new body");
  } else if (action == "demote") {
    request.headers.erase("X-Admin");
    request.headers.set("x-user", "guest");
    http::pass_on(ctx, request);
  } else if (action == "move") {
    request.origin = request.query_value("to").value();
    request.path = "/moved";
    request.query.clear();
    http::pass_on(ctx, request);
  } else if (action == "bodiless") {
    http::Response response;
    if (const auto length = request.query_value("length")) {
      response.headers.set("Content-Length", *length);
    }
    http::respond(ctx, response);
  } else if (action == "start") {
    http::start(ctx, "remember", ctx.input().text(), {"cpp", {{"by", "cpp"}}});
    http::respond(ctx, {202});
  } else if (action == "flaky") {
    if (ctx.attempt() == 1) throw std::runtime_error{"a secret cause"};
    ctx.reply("second try");
  } else {
    http::pass_on(ctx);
  }
}

SAKIA_FUNCTION(cpp_stamp, ctx) {
  auto response = http::Response::of_origin(ctx);
  response.headers.add("X-Stamp", std::to_string(response.status) + " " + http::Request{ctx}.path);
  http::respond(ctx, response);
}

SAKIA_FUNCTION(cpp_shout, ctx) {
  http::respond(ctx, http::Response::of_origin(ctx), std::string{ctx.input().text()} + "!");
}
