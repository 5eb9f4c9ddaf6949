#include "codegen/jit/compiler.h"

#include <atomic>

#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils/Cloning.h>

#include "codegen/host.h"
#include "codegen/instruction_set.h"
#include "support/error.h"
#include "support/log.h"

namespace braid::codegen {
namespace {

std::atomic<bool> always_verify = false;

const llvm::Target& native_target() {
  static const llvm::Target* const target = [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    std::string error;
    return llvm::TargetRegistry::lookupTarget(llvm::sys::getProcessTriple(), error);
  }();
  invariant(target != nullptr, "LLVM was built without this CPU's architecture");
  return *target;
}

void stamp_attributes(llvm::Function& function) {
  // LLVM splits 512-bit vectors in two on most Intel CPUs unless it is told otherwise.
  const std::string vector_bits = std::to_string(host_target().vector_bytes * 8);
  function.addFnAttr("prefer-vector-width", vector_bits);
  function.addFnAttr("min-legal-vector-width", vector_bits);
  function.addFnAttr("tune-cpu", host_cpu_name());
  function.setDoesNotThrow();
}

std::string print(const llvm::Module& module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

void verify(const llvm::Module& module) {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) broken_invariant(problems + print(module));
}

std::unique_ptr<llvm::TargetMachine> make_machine() {
  // The default options fuse a multiplication and an addition only where the IR asks for it.
  return std::unique_ptr<llvm::TargetMachine>(native_target().createTargetMachine(
      llvm::sys::getProcessTriple(), instruction_set().cpu, instruction_set().features,
      llvm::TargetOptions(), llvm::Reloc::PIC_, llvm::CodeModel::Small,
      llvm::CodeGenOptLevel::Default));
}

}  // namespace

Compiler::Generator::Generator(llvm::TargetMachine& machine, llvm::CodeGenFileType type) {
  const bool failed = machine.addPassesToEmitFile(passes_, stream_, nullptr, type);
  invariant(!failed, "LLVM cannot generate code for this CPU");
}

std::string Compiler::Generator::run(llvm::Module& module) {
  bytes_.clear();
  passes_.run(module);
  return std::string(bytes_);
}

Compiler::Compiler()
    : machine_(make_machine()), objects_(*machine_, llvm::CodeGenFileType::ObjectFile) {
  // The emitters vectorise, unroll and hoist by themselves, which leaves the optimiser two jobs.
  simplifier_.add(llvm::createSROAPass());
  simplifier_.add(llvm::createEarlyCSEPass());
}

std::string Compiler::object_file(const Source& source) {
  const bool is_logged = logging(Log::Llvm) || logging(Log::Asm);
  llvm::LLVMContext context;
  context.setDiscardValueNames(!is_logged);
  llvm::Module module("braid", context);
  module.setTargetTriple(machine_->getTargetTriple().str());
  module.setDataLayout(machine_->createDataLayout());

  source.emit(module, kEntryName);
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) stamp_attributes(function);
  }
  if (is_logged || always_verify) verify(module);
  simplifier_.run(module);

  if (logging(Log::Llvm)) log_section("llvm: " + source.key, print(module));
  if (logging(Log::Asm)) {
    Generator listing(*machine_, llvm::CodeGenFileType::AssemblyFile);
    log_section("asm: " + source.key, listing.run(*llvm::CloneModule(module)));
  }
  return objects_.run(module);
}

void verify_modules() { always_verify = true; }

}  // namespace braid::codegen
