#include "codegen/targets.h"

#include <cstdlib>
#include <map>

#include <gtest/gtest.h>

#include "codegen/host.h"
#include "codegen/instruction_set.h"

namespace braid::codegen {
namespace {

TEST(Targets, ArmGetsItsRegistersAndItsDotProducts) {
  EXPECT_EQ(best_target_name({"neon"}), "neon");
  EXPECT_EQ(best_target_name({"neon", "dotprod", "sve"}), "neon+dotprod");
  EXPECT_EQ(parse_target("neon+dotprod").vector_registers, 32);
}

TEST(Host, AnEmulatedCpuGetsItsOwnTargetAndNoSve) {
  const std::map<std::string, std::string> targets{
      {"cortex-a72", "neon"},
      {"neoverse-n1", "neon+dotprod"},
      {"max,pauth=off", "neon+i8mm+dotprod"},
      {"max,pauth=off,sve=off", "neon+i8mm+dotprod"},
  };
  const char* cpu = std::getenv("QEMU_CPU");
  if (cpu == nullptr || !targets.contains(cpu)) GTEST_SKIP() << "not a CPU of `make test-arm`";
  EXPECT_EQ(host_target().name, targets.at(cpu));
  EXPECT_TRUE(host_target_is_native());
  EXPECT_EQ(instruction_set().cpu, "generic");
  EXPECT_EQ(instruction_set().features.find("sve"), std::string::npos);
}

}  // namespace
}  // namespace braid::codegen
