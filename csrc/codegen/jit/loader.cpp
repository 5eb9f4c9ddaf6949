#include "codegen/jit/loader.h"

#include <new>

#include <dlfcn.h>
#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/Memory.h>

#include "codegen/jit/compiler.h"
#include "support/error.h"

namespace braid::codegen {
namespace {

using llvm::sys::Memory;

/// Lays all sections out in one mapping, so that a small kernel and its constants take one page.
class Pages final : public llvm::RuntimeDyld::MemoryManager {
 public:
  bool needsToReserveAllocationSpace() override { return true; }

  void reserveAllocationSpace(uintptr_t code, llvm::Align /*unused*/, uintptr_t constants,
                              llvm::Align constant_alignment, uintptr_t offset_table,
                              llvm::Align table_alignment) override {
    const size_t bytes =
        code + constants + constant_alignment.value() + offset_table + table_alignment.value();
    std::error_code error;
    block_ = llvm::sys::OwningMemoryBlock(
        Memory::allocateMappedMemory(bytes, nullptr, Memory::MF_READ | Memory::MF_WRITE, error));
    if (error) throw std::bad_alloc();
  }

  uint8_t* allocateCodeSection(uintptr_t size, unsigned alignment, unsigned /*id*/,
                               llvm::StringRef /*name*/) override {
    return take(size, alignment);
  }

  uint8_t* allocateDataSection(uintptr_t size, unsigned alignment, unsigned /*id*/,
                               llvm::StringRef /*name*/, bool /*is_read_only*/) override {
    return take(size, alignment);
  }

  bool finalizeMemory(std::string* /*message*/) override {
    if (const std::error_code error = Memory::protectMappedMemory(
            block_.getMemoryBlock(), Memory::MF_READ | Memory::MF_EXEC)) {
      throw CodeForbidden("the system refuses to run generated code: " + error.message());
    }
    return false;
  }

  // Kernels never throw, so nothing unwinds through them.
  void registerEHFrames(uint8_t* /*frames*/, uint64_t /*address*/, size_t /*size*/) override {}
  void deregisterEHFrames() override {}

 private:
  uint8_t* take(size_t size, unsigned alignment) {
    const size_t start = llvm::alignTo(used_, std::max(alignment, 1U));
    used_ = start + size;
    invariant(used_ <= block_.allocatedSize(), "a kernel's sections fit the space reserved");
    return static_cast<uint8_t*>(block_.base()) + start;
  }

  llvm::sys::OwningMemoryBlock block_;
  size_t used_ = 0;
};

class ProcessSymbols final : public llvm::JITSymbolResolver {
 public:
  void lookup(const LookupSet& names, OnResolvedFunction resolved) override {
    LookupResult symbols;
    for (const llvm::StringRef name : names) {
      const void* address = dlsym(RTLD_DEFAULT, name.str().c_str());
      if (address == nullptr) {
        return resolved(llvm::createStringError("a kernel calls the unknown function " + name));
      }
      symbols[name] = llvm::JITEvaluatedSymbol::fromPointer(address);
    }
    resolved(std::move(symbols));
  }

  llvm::Expected<LookupSet> getResponsibilitySet(const LookupSet& names) override { return names; }
};

class LoadedCode final : public MachineCode {
 public:
  explicit LoadedCode(const llvm::object::ObjectFile& object) {
    ProcessSymbols symbols;
    llvm::RuntimeDyld linker(pages_, symbols);
    linker.loadObject(object);
    if (!linker.hasError()) linker.resolveRelocations();
    if (linker.hasError()) broken_invariant(linker.getErrorString());
    pages_.finalizeMemory(nullptr);
    entry_ = linker.getSymbolLocalAddress(kEntryName);
    invariant(entry_ != nullptr, "a source defines the function that it is asked for");
  }

  void* entry() const override { return entry_; }

 private:
  Pages pages_;
  void* entry_ = nullptr;
};

}  // namespace

std::shared_ptr<const MachineCode> load(std::string_view object_file) {
  auto object = llvm::object::ObjectFile::createObjectFile({object_file, kEntryName});
  if (!object) broken_invariant(llvm::toString(object.takeError()));
  return std::make_shared<LoadedCode>(**object);
}

}  // namespace braid::codegen
