#include "module.hpp"

void add_module_function(sakia::Workflow& flow) {
  flow.function("from_module", [](sakia::Context& ctx) { ctx.reply("in a shared library"); });
}
