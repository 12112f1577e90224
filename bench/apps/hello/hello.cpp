#include <sakia/http.hpp>

SAKIA_FUNCTION(in_cpp, ctx) {
  const sakia::http::Request request{ctx};
  sakia::http::respond(ctx, {200, {{"content-type", "text/plain"}}}, "Hello, " + request.path);
}
