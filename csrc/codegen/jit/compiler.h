#pragma once

#include <memory>
#include <string>

#include <llvm/Target/TargetMachine.h>

#include "codegen/jit.h"

namespace braid::codegen {

/// The name of every kernel's function in its object file.
inline constexpr const char* kEntryName = "braid_kernel";

/// Turns sources into object files for the host. One thread uses it at a time. Making one costs
/// about as much as a small kernel, so they are reused.
class Compiler {
 public:
  Compiler();

  std::string object_file(const Source& source);

 private:
  std::string generate(llvm::Module& module, llvm::CodeGenFileType type);

  std::unique_ptr<llvm::TargetMachine> machine_;
};

/// Makes every module pass LLVM's verifier, as it does while TORCH_BRAID_LOG shows LLVM's work.
void verify_modules();

}  // namespace braid::codegen
