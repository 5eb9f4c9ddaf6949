#pragma once

#include <memory>
#include <string>

#include <llvm/ADT/SmallString.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/Target/TargetMachine.h>

#include "codegen/jit.h"

namespace braid::codegen {

/// The name of every kernel's function in its object file.
inline constexpr const char* kEntryName = "braid_kernel";

/// Turns sources into object files for the host. One thread uses it at a time. Making one costs
/// more than a small kernel, so they are reused.
class Compiler {
 public:
  Compiler();

  std::string object_file(const Source& source);

 private:
  /// LLVM's code generator. Setting up its passes takes as long as running them on a small kernel.
  class Generator {
   public:
    Generator(llvm::TargetMachine& machine, llvm::CodeGenFileType type);
    std::string run(llvm::Module& module);

   private:
    llvm::SmallString<0> bytes_;
    llvm::raw_svector_ostream stream_{bytes_};
    llvm::legacy::PassManager passes_;
  };

  std::unique_ptr<llvm::TargetMachine> machine_;
  llvm::legacy::PassManager simplifier_;
  Generator objects_;
};

/// Makes every module pass LLVM's verifier, as it does while TORCH_BRAID_LOG shows LLVM's work.
void verify_modules();

}  // namespace braid::codegen
