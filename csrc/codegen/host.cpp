#include "codegen/host.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/TargetParser/Host.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "codegen/instruction_set.h"
#include "codegen/targets.h"

namespace braid::codegen {
namespace {

#ifdef __x86_64__
constexpr bool kIsX86 = true;
bool is_intel() { return __builtin_cpu_is("intel"); }
#else
constexpr bool kIsX86 = false;
bool is_intel() { return false; }
#endif

// Prefetching streamed weights this far ahead into L1 gains a tenth on Skylake, and loses on Zen.
constexpr int64_t kIntelLookahead = 1024;

#ifdef __aarch64__

constexpr bool kIsArm = true;

/// LLVM's list lacks the dot products, so these come from the kernel.
schedule::Features cpu_features() {
  schedule::Features features{"neon"};
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) features.insert("dotprod");
  if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) features.insert("i8mm");
  return features;
}

#else

constexpr bool kIsArm = false;

schedule::Features cpu_features() {
  schedule::Features features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures()) {
    if (feature.second) features.insert(feature.first().str());
  }
  return features;
}

#endif

/// The kernel's figure comes first: on AMD, the C library's may be the whole socket's.
int64_t cache_bytes(int level, int sysconf_name, int64_t typical) {
  for (int index = 0;; ++index) {
    const auto folder = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
    int found_level = 0;
    if (!(std::ifstream(folder + "level") >> found_level)) break;
    std::string type;
    int64_t kibibytes = 0;
    std::ifstream(folder + "type") >> type;
    std::ifstream(folder + "size") >> kibibytes;
    if (found_level == level && type != "Instruction" && kibibytes > 0) return kibibytes << 10;
  }
  const int64_t reported = sysconf(sysconf_name);
  return reported > 0 ? reported : typical;
}

/// A target that is asked for by name multiplies in the same way on every CPU. So it tests the same
/// code everywhere.
schedule::Target requested_target() {
  const char* setting = std::getenv("TORCH_BRAID_TARGET");
  const std::string name = llvm::StringRef(setting).trim().lower();
  if (name.empty()) {
    schedule::Target best = parse_target(best_target_name(cpu_features()));
    best.is_intel = is_intel();
    return best;
  }
  try {
    return parse_target(name);
  } catch (const std::invalid_argument& problem) {
    throw std::invalid_argument(
        fmt::format("TORCH_BRAID_TARGET is '{}'; {}", setting, problem.what()));
  }
}

schedule::Target with_host_caches(schedule::Target target) {
  target.l1_bytes = cache_bytes(1, _SC_LEVEL1_DCACHE_SIZE, 32 << 10);
  target.l2_bytes = cache_bytes(2, _SC_LEVEL2_CACHE_SIZE, 512 << 10);
  target.l1_lookahead = is_intel() ? kIntelLookahead : 0;
  return target;
}

/// Every feature that LLVM knows, switched on or off. The order is part of the disk cache's key.
std::string host_feature_list() {
  std::vector<std::string> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  std::ranges::sort(features);
  return fmt::to_string(fmt::join(features, ","));
}

/// The CPU that LLVM compiles for, to which it adds the target's `native` features. Empty if it may
/// use all that the host has.
std::string_view baseline_cpu(const schedule::Target& target, const schedule::Features& native,
                              const schedule::Features& of_cpu) {
  // The name of an Arm core would bring SVE with it, even where the kernel has switched that off.
  if (kIsArm) return "generic";
  if (!kIsX86) return "";
  if (!of_cpu.contains("sse4.2") || !of_cpu.contains("popcnt")) return "x86-64";
  const auto runs_natively = [&](const NamedTarget& named) {
    return named.vector_bytes <= target.vector_bytes &&
           std::ranges::includes(native, named.features());
  };
  return std::ranges::find_if(named_targets(), runs_natively)->llvm_cpu;
}

InstructionSet instructions_for(const schedule::Target& target) {
  const schedule::Features of_cpu = cpu_features();
  schedule::Features native;
  std::ranges::set_intersection(target.features, of_cpu, std::inserter(native, native.end()));
  InstructionSet set{
      .cpu = host_cpu_name(),
      .features = host_feature_list(),
      .native = native,
      .has_fma = !kIsX86 || native.contains("fma"),
      .converts_float16 = !kIsX86 || native.contains("f16c"),
      .masks_narrow_lanes = native.contains("avx512bw") && native.contains("avx512vl")};

  const std::string_view baseline = baseline_cpu(target, native, of_cpu);
  if (baseline.empty()) return set;
  set.cpu = baseline;
  set.features = native.empty() ? "" : fmt::format("+{}", fmt::join(native, ",+"));
  return set;
}

}  // namespace

// These are never destroyed: another thread may still be compiling when the process exits.

const schedule::Target& host_target() {
  static const auto& target = *new schedule::Target(with_host_caches(requested_target()));
  return target;
}

const InstructionSet& instruction_set() {
  static const auto& instructions = *new InstructionSet(instructions_for(host_target()));
  return instructions;
}

bool host_target_is_native() { return instruction_set().native == host_target().features; }

std::string host_cpu_name() { return llvm::sys::getHostCPUName().str(); }

}  // namespace braid::codegen
