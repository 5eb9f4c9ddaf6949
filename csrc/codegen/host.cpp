#include "codegen/host.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringRef.h>
#include <llvm/TargetParser/Host.h>
#include <unistd.h>

#include "codegen/instruction_set.h"

namespace braid::codegen {
namespace {

#ifdef __x86_64__
constexpr bool kIsX86 = true;
#else
constexpr bool kIsX86 = false;
#endif

struct Width {
  std::string_view name;
  int64_t vector_bytes;
  int64_t vector_registers;
  std::string_view required_features;
  bool bfloat16_dot = false;
};

/// Widest first.
constexpr std::array kWidths = {
    Width{"avx512bf16", 64, 32, "avx512f avx512bw avx512dq avx512vl avx512bf16", true},
    Width{"avx512", 64, 32, "avx512f avx512bw avx512dq avx512vl"},
    Width{"avx2", 32, 16, "avx2 fma f16c bmi bmi2 lzcnt movbe"},
    Width{"portable", 16, 16, ""},
};

const llvm::StringMap<bool>& cpu_features() {
  static const auto& features = *new llvm::StringMap<bool>(llvm::sys::getHostCPUFeatures());
  return features;
}

bool cpu_has(llvm::StringRef features) {
  llvm::SmallVector<llvm::StringRef> names;
  features.split(names, ' ', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
  return std::ranges::all_of(names, [](auto name) { return cpu_features().lookup(name); });
}

const Width& native_width() {
  return *std::ranges::find_if(kWidths,
                               [](const Width& w) { return cpu_has(w.required_features); });
}

const Width& requested_width() {
  const char* setting = std::getenv("TORCH_BRAID_TARGET");
  const std::string name = llvm::StringRef(setting).trim().lower();
  if (name.empty()) return native_width();
  const auto* width = std::ranges::find(kWidths, name, &Width::name);
  if (width == kWidths.end()) {
    std::vector<std::string_view> names(kWidths.size());
    std::ranges::transform(kWidths, names.begin(), &Width::name);
    throw std::invalid_argument(
        fmt::format("TORCH_BRAID_TARGET is '{}'; use one of {}", setting, fmt::join(names, ", ")));
  }
  return *width;
}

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

/// Prefetching streamed weights into L1 gains a tenth on Skylake, and loses on Zen.
int64_t l1_lookahead() {
#ifdef __x86_64__
  if (__builtin_cpu_is("intel")) return 1024;
#endif
  return 0;
}

schedule::Target describe(const Width& width) {
  return {.name = std::string(width.name),
          .vector_bytes = width.vector_bytes,
          .vector_registers = width.vector_registers,
          .l1_bytes = cache_bytes(1, _SC_LEVEL1_DCACHE_SIZE, 32 << 10),
          .l2_bytes = cache_bytes(2, _SC_LEVEL2_CACHE_SIZE, 512 << 10),
          .features = width.bfloat16_dot ? schedule::Features{"avx512bf16"} : schedule::Features{},
          .l1_lookahead = l1_lookahead()};
}

InstructionSet all_host_instructions() {
  std::vector<std::string> features;
  for (const auto& feature : cpu_features()) {
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  }
  std::ranges::sort(features);  // the list is part of the disk cache's key
  return {host_cpu_name(),
          fmt::to_string(fmt::join(features, ",")),
          true,
          true,
          native_width().bfloat16_dot,
          cpu_has("avx512bw avx512vl")};
}

InstructionSet capped_instructions() {
  const int64_t bytes = std::min(host_target().vector_bytes, native_width().vector_bytes);
  if (!kIsX86 || bytes == 64) return all_host_instructions();
  if (bytes == 32) return {"x86-64-v3", "", true, true};
  return {cpu_has("sse4.2 popcnt") ? "x86-64-v2" : "x86-64", "", false, false};
}

}  // namespace

// These are never destroyed: another thread may still be compiling when the process exits.

const schedule::Target& host_target() {
  static const auto& target = *new schedule::Target(describe(requested_width()));
  return target;
}

const InstructionSet& instruction_set() {
  static const auto& instructions = *new InstructionSet(capped_instructions());
  return instructions;
}

bool host_target_is_native() { return cpu_has(requested_width().required_features); }

std::string host_cpu_name() { return llvm::sys::getHostCPUName().str(); }

}  // namespace braid::codegen
