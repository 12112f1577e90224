#include "core/input_text.hpp"

#include <sakia/error.hpp>
#include "core/fd.hpp"
#include "core/file.hpp"
#include "core/input_stamp.hpp"
#include "core/text.hpp"
#include "core/text_decoder.hpp"
#include "core/units.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace sakia::impl {

InputText read_input(const std::string& path, std::uint64_t most) {
  const std::string name = path == "-" ? name_of_descriptor(STDIN_FILENO) : one_line(path);
  const Fd file{path == "-" ? ::dup(STDIN_FILENO) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file) throw_unreadable(name);
  struct Gathered final : TextSink {
    void begin(const std::string& /*path*/) override {
      if (!input.text.empty() && !input.text.ends_with('\n')) add("\n");
    }
    void add(std::string_view text) override {
      if (input.text.append(text).size() <= most) return;
      throw UsageError{input.name + " is larger than the limit, " + format_size(most)};
    }
    InputText input;
    std::uint64_t most = 0;
  } gathered;
  gathered.input.name = name;
  gathered.most = most;
  const InputStamp stamp{file.get(), name};
  decode_text(file.get(), name, gathered);
  stamp.check(file.get());
  return std::move(gathered.input);
}

}  // namespace sakia::impl
