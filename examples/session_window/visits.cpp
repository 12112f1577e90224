#include <sakia/function.hpp>

#include <sstream>
#include <string>

/// Each line is a user and a page.
SAKIA_FUNCTION(click, ctx) {
  for (const sakia::Object& input : ctx.inputs()) {
    std::istringstream lines{std::string{input.text()}};
    for (std::string line; std::getline(lines, line);) {
      std::string user;
      std::string page;
      std::istringstream{line} >> user >> page;
      if (user.empty()) continue;
      if (page.empty()) throw sakia::Fatal{"write a user and a page, such as \"ann /home\""};
      ctx.send("clicks", page, {.group = user});
    }
  }
}

SAKIA_FUNCTION(visit, ctx) {
  std::string line = std::string{ctx.input().group()} + ":";
  for (const sakia::Object& page : ctx.inputs()) line += " " + std::string{page.text()};
  ctx.reply(line + "\n");
}
