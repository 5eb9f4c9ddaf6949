#pragma once

#include <cstdint>
#include <string_view>

namespace braid {

/// What TORCH_BRAID_LOG, a comma-separated list, can ask for: graph, ir, llvm, asm or all.
enum class Log : uint8_t { Graph, Ir, Llvm, Asm };

bool logging(Log topic);

/// Writes a titled section to stderr in one piece.
void log_section(std::string_view title, std::string_view text);

}  // namespace braid
