#include "core/subprocess.hpp"

#include "core/limits.hpp"
#include "tests/support/in_folder.hpp"

namespace sakia::impl {
namespace {

using namespace std::literals;

using RunCommand = InFolder;

TEST_F(RunCommand, EndsAtItsTimeLimit) {
  EXPECT_EQ(run_command({{"/bin/sleep", "600"}, folder, folder, 50ms}).failure,
            "did not end within 50ms");
}

TEST_F(RunCommand, CutsEndlessOutput) {
  const auto result =
      run_command({{"/usr/bin/head", "-c", "5000000", "/dev/zero"}, folder, folder, 1min});
  EXPECT_EQ(result.failure, "");
  EXPECT_LT(result.output.size(), limits::mib + 8 * limits::kib);
  EXPECT_TRUE(result.output.ends_with("[the rest is left out]\n"));
}

}  // namespace
}  // namespace sakia::impl
