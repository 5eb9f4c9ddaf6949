#include "codegen/kernels/memory.h"

#include <llvm/Analysis/VectorUtils.h>

#include "codegen/instruction_set.h"

namespace braid::codegen {
namespace {

using ir::DType;

llvm::Align alignment(DType dtype) { return llvm::Align(ir::size_of(dtype)); }

llvm::VectorType* vector_type(Builder& b, DType dtype, unsigned lanes) {
  return llvm::FixedVectorType::get(b.memory_type(dtype), lanes);
}

Vec from_memory(Builder& b, llvm::Value* bits, DType dtype) {
  return {dtype == DType::Bool ? b.CreateIsNotNull(bits) : bits, dtype};
}

llvm::Value* to_memory(Builder& b, Vec value) {
  return b.CreateZExtOrBitCast(value.value, vector_type(b, value.dtype, value.lanes()));
}

bool is_contiguous(const Stream& stream) {
  return stream.stride == nullptr && stream.shifts == nullptr;
}

bool is_reversed(const Stream& stream) {
  const auto* stride = llvm::dyn_cast_or_null<llvm::ConstantInt>(stream.stride);
  return stride != nullptr && stride->isMinusOne() && stream.shifts == nullptr;
}

/// Without a masked instruction for the type, LLVM would branch on every lane.
bool has_masked_moves(const Stream& stream) {
  return is_contiguous(stream) &&
         (ir::size_of(stream.dtype) >= 4 || instruction_set().masks_narrow_lanes);
}

llvm::Value* lane_address(Builder& b, const Stream& stream, llvm::Value* lane, llvm::Value* shift) {
  llvm::Value* position = stream.stride != nullptr ? b.CreateMul(lane, stream.stride) : lane;
  return b.advance(stream.dtype, stream.address,
                   shift != nullptr ? b.CreateAdd(position, shift) : position);
}

llvm::Value* fixed_lane_address(Builder& b, const Stream& stream, unsigned lane) {
  llvm::Value* shift =
      stream.shifts != nullptr ? b.CreateExtractElement(stream.shifts, lane) : nullptr;
  return lane_address(b, stream, b.index(lane), shift);
}

llvm::Value* spill(Builder& b, llvm::Value* vector) {
  llvm::Value* slot = stack_slot(b, vector->getType());
  b.CreateStore(vector, slot);
  return slot;
}

/// Visits the active lanes in a scalar loop, with each one's address in memory and in `slot`.
void for_each_lane(Builder& b, const Stream& stream, Lanes lanes, llvm::Value* slot,
                   llvm::function_ref<void(llvm::Value* memory, llvm::Value* lane)> visit) {
  llvm::Value* shifts = stream.shifts != nullptr ? spill(b, stream.shifts) : nullptr;
  b.repeat(lanes.active != nullptr ? lanes.active : b.index(lanes.count), [&](llvm::Value* lane) {
    llvm::Value* shift = shifts != nullptr
                             ? b.CreateLoad(b.getInt64Ty(), b.advance(DType::Int64, shifts, lane))
                             : nullptr;
    visit(lane_address(b, stream, lane, shift), b.advance(stream.dtype, slot, lane));
  });
}

llvm::Value* load_whole(Builder& b, const Stream& from, unsigned lanes) {
  llvm::VectorType* type = vector_type(b, from.dtype, lanes);
  if (is_contiguous(from)) return b.CreateAlignedLoad(type, from.address, alignment(from.dtype));
  if (is_reversed(from)) {
    const Stream forwards{from.dtype, fixed_lane_address(b, from, lanes - 1)};
    return b.CreateVectorReverse(load_whole(b, forwards, lanes));
  }
  llvm::Value* vector = llvm::PoisonValue::get(type);
  for (unsigned lane = 0; lane < lanes; ++lane) {
    llvm::Value* element = b.CreateLoad(type->getElementType(), fixed_lane_address(b, from, lane));
    vector = b.CreateInsertElement(vector, element, lane);
  }
  return vector;
}

void store_whole(Builder& b, const Stream& to, llvm::Value* vector, unsigned lanes) {
  if (is_contiguous(to)) {
    b.CreateAlignedStore(vector, to.address, alignment(to.dtype));
    return;
  }
  for (unsigned lane = 0; lane < lanes; ++lane) {
    b.CreateStore(b.CreateExtractElement(vector, lane), fixed_lane_address(b, to, lane));
  }
}

/// The first lanes of a vector, as a half of it, a quarter, and so on. Before AVX-512, a masked
/// store takes some forty cycles on AMD's cores, and narrow types have none.
void store_in_pieces(Builder& b, const Stream& to, llvm::Value* vector, Lanes lanes) {
  const Variable rest(b, vector);
  for (unsigned piece = lanes.count / 2; piece > 0; piece /= 2) {
    b.branch(b.CreateIsNotNull(b.CreateAnd(lanes.active, piece)), [&] {
      llvm::Value* done = b.CreateAnd(lanes.active, -int64_t{2} * piece);
      store_whole(b, {to.dtype, b.advance(to.dtype, to.address, done)},
                  b.pick(rest.get(), 0, piece), piece);
      const auto onwards = llvm::createSequentialMask(piece, piece, lanes.count - piece);
      rest.set(b.CreateShuffleVector(rest.get(), onwards));
    });
  }
}

/// A gather beats a load for each lane from AVX-512 on, if lanes have their own shifts or may be
/// idle.
bool should_gather(const Stream& stream, Lanes lanes) {
  const bool is_irregular =
      stream.shifts != nullptr || (stream.stride != nullptr && lanes.active != nullptr);
  return is_irregular && lanes.count > 1 && ir::size_of(stream.dtype) >= 4 &&
         instruction_set().masks_narrow_lanes;
}

Vec gather(Builder& b, const Stream& from, Lanes lanes) {
  llvm::Value* steps = b.lane_numbers(b.getInt64Ty(), lanes.count);
  if (from.stride != nullptr)
    steps = b.CreateMul(steps, b.CreateVectorSplat(lanes.count, from.stride));
  if (from.shifts != nullptr) steps = b.CreateAdd(steps, from.shifts);
  llvm::Value* addresses = b.CreateGEP(b.memory_type(from.dtype), from.address, steps);
  llvm::VectorType* type = vector_type(b, from.dtype, lanes.count);
  return {b.CreateMaskedGather(type, addresses, alignment(from.dtype),
                               lanes.active != nullptr ? lane_mask(b, lanes) : nullptr,
                               llvm::Constant::getNullValue(type)),
          from.dtype};
}

llvm::Value* is_whole(Builder& b, Lanes lanes) {
  return b.CreateICmpEQ(lanes.active, b.index(lanes.count));
}

Vec combine(Builder& b, ir::Op op, Vec x, Vec y) {
  const DType wide = ir::compute_type(x.dtype);
  return b.cast(b.apply(op, {b.cast(x, wide), b.cast(y, wide)}), x.dtype);
}

Stream member_stream(Builder& b, const Stream& groups, unsigned group, unsigned member) {
  return {groups.dtype, b.advance(groups.dtype, groups.address, member),
          groups.stride != nullptr ? groups.stride : b.index(group)};
}

/// One of four neighbours for each lane. The 4 x 4 blocks are transposed side by side, with the
/// shuffles that stay within 128 bits.
llvm::Value* load_transposed(Builder& b, const Stream& from, unsigned member, unsigned lanes) {
  const auto rows = [&](unsigned first) {
    llvm::SmallVector<llvm::Value*> quads;
    for (unsigned lane = first; lane < lanes; lane += 4)
      quads.push_back(load_whole(b, {from.dtype, fixed_lane_address(b, from, lane)}, 4));
    return quads.size() > 1 ? llvm::concatenateVectors(b, quads) : quads[0];
  };
  const auto shuffle = [&](llvm::Value* x, llvm::Value* y, std::array<unsigned, 4> picks) {
    llvm::SmallVector<int> mask;
    for (unsigned lane = 0; lane < lanes; ++lane)
      mask.push_back(static_cast<int>(lane / 4 * 4 + picks[lane % 4]));
    return b.CreateShuffleVector(x, y, mask);
  };
  const unsigned half = member / 2 * 2;
  const std::array interleave{half, lanes + half, half + 1, lanes + half + 1};
  const unsigned pair = member % 2 * 2;
  return shuffle(shuffle(rows(0), rows(1), interleave), shuffle(rows(2), rows(3), interleave),
                 {pair, pair + 1, lanes + pair, lanes + pair + 1});
}

}  // namespace

llvm::Value* lane_mask(Builder& b, Lanes lanes) {
  llvm::Value* limit =
      b.CreateVectorSplat(lanes.count, b.CreateTrunc(lanes.active, b.getInt32Ty()));
  return b.CreateICmpSLT(b.lane_numbers(b.getInt32Ty(), lanes.count), limit);
}

Vec load(Builder& b, const Stream& from, Lanes lanes) {
  if (should_gather(from, lanes)) return gather(b, from, lanes);
  if (lanes.active == nullptr) return from_memory(b, load_whole(b, from, lanes.count), from.dtype);

  llvm::VectorType* type = vector_type(b, from.dtype, lanes.count);
  llvm::Constant* zeros = llvm::Constant::getNullValue(type);
  if (has_masked_moves(from)) {
    return from_memory(
        b,
        b.CreateMaskedLoad(type, from.address, alignment(from.dtype), lane_mask(b, lanes), zeros),
        from.dtype);
  }
  const Variable result(b, zeros);
  b.branch(
      is_whole(b, lanes), [&] { result.set(load_whole(b, from, lanes.count)); },
      [&] {
        llvm::Value* slot = spill(b, zeros);
        for_each_lane(b, from, lanes, slot, [&](llvm::Value* memory, llvm::Value* lane) {
          b.CreateStore(b.CreateLoad(type->getElementType(), memory), lane);
        });
        result.set(b.CreateLoad(type, slot));
      });
  return from_memory(b, result.get(), from.dtype);
}

void store(Builder& b, const Stream& to, Vec value, Lanes lanes, ir::Fold fold) {
  if (fold && is_contiguous(to)) {
    store(b, to, combine(b, *fold, load(b, to, lanes), value), lanes);
    return;
  }
  llvm::Value* vector = to_memory(b, value);
  const auto lane_by_lane = [&] {
    for_each_lane(b, to, lanes, spill(b, vector), [&](llvm::Value* memory, llvm::Value* lane) {
      store(b, {to.dtype, memory}, load(b, {to.dtype, lane}, {}), {}, fold);
    });
  };
  const auto partial = [&] {
    if (!is_contiguous(to)) return lane_by_lane();
    if (!instruction_set().masks_narrow_lanes) return store_in_pieces(b, to, vector, lanes);
    b.CreateMaskedStore(vector, to.address, alignment(to.dtype), lane_mask(b, lanes));
  };
  const auto whole = [&] { store_whole(b, to, vector, lanes.count); };

  if (fold && lanes.active == nullptr) {
    for (unsigned lane = 0; lane < lanes.count; ++lane) {
      store(b, {to.dtype, fixed_lane_address(b, to, lane)},
            {b.pick(value.value, lane, 1), value.dtype}, {}, fold);
    }
  } else if (fold) {
    lane_by_lane();
  } else if (lanes.active == nullptr) {
    whole();
  } else {
    b.branch(is_whole(b, lanes), whole, partial);
  }
}

Vec load_member(Builder& b, const Stream& from, unsigned group, unsigned member, Lanes lanes) {
  if (lanes.active != nullptr) return load(b, member_stream(b, from, group, member), lanes);
  if (from.stride != nullptr)
    return from_memory(b, load_transposed(b, from, member, lanes.count), from.dtype);
  llvm::Value* groups = load_whole(b, from, group * lanes.count);
  return from_memory(b, b.pick(groups, member, lanes.count, group), from.dtype);
}

void store_groups(Builder& b, const Stream& to, std::span<const Vec> members, Lanes lanes) {
  const auto group = static_cast<unsigned>(members.size());
  if (lanes.active != nullptr) {
    for (unsigned i = 0; i < group; ++i)
      store(b, member_stream(b, to, group, i), members[i], lanes);
    return;
  }
  llvm::SmallVector<llvm::Value*> vectors;
  for (const Vec member : members) vectors.push_back(to_memory(b, member));
  llvm::Value* groups = b.CreateShuffleVector(llvm::concatenateVectors(b, vectors),
                                              llvm::createInterleaveMask(lanes.count, group));
  store_whole(b, to, groups, group * lanes.count);
}

}  // namespace braid::codegen
