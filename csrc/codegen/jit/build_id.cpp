#include "codegen/jit/build_id.h"

#include <algorithm>
#include <cstring>
#include <span>

#include <link.h>
#include <llvm/ADT/StringExtras.h>

#include "support/arithmetic.h"

namespace braid::codegen {
namespace {

std::string find_in_notes(llvm::StringRef notes, int64_t alignment) {
  while (notes.size() >= sizeof(ElfW(Nhdr))) {
    ElfW(Nhdr) note;
    std::memcpy(&note, notes.data(), sizeof note);
    const int64_t contents = round_up(int64_t{sizeof note} + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU")) {
      return llvm::toHex(notes.substr(contents, note.n_descsz));
    }
    notes = notes.substr(round_up(contents + note.n_descsz, alignment));
  }
  return "";
}

int visit_loaded_object(dl_phdr_info* object, size_t /*size*/, void* result) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(&visit_loaded_object) - object->dlpi_addr;
  const bool is_ours = std::ranges::any_of(segments, [&](const auto& segment) {
    return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
  });
  if (!is_ours) return 0;

  std::string& id = *static_cast<std::string*>(result);
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE || !id.empty()) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* notes = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
    id = find_in_notes({notes, segment.p_memsz}, segment.p_align == 8 ? 8 : 4);
  }
  return 1;
}

}  // namespace

std::string build_id() {
  static const std::string& id = *[] {
    auto* found = new std::string;
    dl_iterate_phdr(visit_loaded_object, found);
    return found;
  }();
  return id;
}

}  // namespace braid::codegen
