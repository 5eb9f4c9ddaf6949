#include "codegen/kernels/limit_kernels.h"

#include <fmt/format.h>

#include "codegen/kernels/memory.h"

namespace braid::codegen {
namespace {

constexpr ir::DType kFloat = ir::DType::Float32;

class LimitEmitter {
 public:
  LimitEmitter(llvm::Module& module, const std::string& name, int64_t lanes, int64_t sums)
      : b_(module, name, 1),
        lanes_{static_cast<unsigned>(lanes)},
        data_(b_.pointer_at(b_.argument(0), offsetof(LimitArguments, data))) {
    for (int64_t sum = 0; sum < sums; ++sum) sums_.emplace_back(b_, read(b_.index(sum * lanes)));
  }

  void emit_multiply_adds() {
    llvm::Value* factor = read(b_.index(0));
    repeat([&] {
      for (const Variable& sum : sums_) sum.set(b_.multiply_add(factor, factor, sum.get()));
    });
  }

  void emit_reads() {
    llvm::Value* bytes = b_.integer_at(b_.argument(0), offsetof(LimitArguments, bytes));
    llvm::Value* length = b_.CreateSDiv(bytes, b_.index(kReadStreams * ir::size_of(kFloat)));
    repeat([&] {
      b_.loop(b_.index(0), length, lanes_.count, [&](llvm::Value* position) {
        for (const Variable& sum : sums_) {
          sum.set(b_.CreateFAdd(sum.get(), read(position)));
          position = b_.CreateAdd(position, length);
        }
      });
    });
  }

 private:
  llvm::Value* read(llvm::Value* position) {
    return load(b_, {kFloat, b_.advance(kFloat, data_, position)}, lanes_).value;
  }

  void repeat(llvm::function_ref<void()> body) {
    b_.repeat(b_.integer_at(b_.argument(0), offsetof(LimitArguments, repeats)),
              [&](llvm::Value*) { body(); });
    for (int64_t position = 0; const Variable& sum : sums_) {
      store(b_, {kFloat, b_.advance(kFloat, data_, position)}, {sum.get(), kFloat}, lanes_);
      position += lanes_.count;
    }
    b_.CreateRet(b_.getInt32(0));
  }

  Builder b_;
  Lanes lanes_;
  llvm::Value* data_;
  std::vector<Variable> sums_;
};

}  // namespace

Source multiply_add_kernel(int64_t lanes, int64_t sums) {
  return {fmt::format("limit multiply_add lanes={} sums={}", lanes, sums),
          [=](llvm::Module& module, const std::string& name) {
            LimitEmitter(module, name, lanes, sums).emit_multiply_adds();
          }};
}

Source read_kernel(int64_t lanes) {
  return {fmt::format("limit read lanes={}", lanes),
          [=](llvm::Module& module, const std::string& name) {
            LimitEmitter(module, name, lanes, kReadStreams).emit_reads();
          }};
}

}  // namespace braid::codegen
