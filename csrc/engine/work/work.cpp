#include "engine/work/work.h"

#include <algorithm>

namespace braid::engine {

std::vector<std::shared_ptr<const codegen::MachineCode>> Linker::link(int threads) const {
  auto code = codegen::compile(sources_, threads);
  for (size_t i = 0; i < code.size(); ++i) bindings_[i](code[i]->entry());
  std::ranges::sort(code);
  code.erase(std::unique(code.begin(), code.end()), code.end());
  code.shrink_to_fit();
  return code;
}

}  // namespace braid::engine
