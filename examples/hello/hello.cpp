#include <sakia/workflow.hpp>

#include <iostream>
#include <string>

constexpr sakia::Bucket<std::string> names{"names"};

int main(int argc, char** argv) {
  sakia::init(argc, argv);

  const auto accept = [](sakia::Context& ctx) { ctx.send(names, std::string{ctx.input().text()}); };
  const auto greet = [](sakia::Context& ctx, const std::string& name) {
    ctx.reply("Hello, " + name + "!");
  };

  sakia::Workflow flow{"hello"};
  flow.function("accept", accept).sends(names);
  flow.function("greet", greet).on(names);

  sakia::Runtime runtime;
  const sakia::App app = runtime.load(flow);
  std::cout << app.call("world").get().text() << '\n';
}
