#include "fuser/random_bits.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <span>

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include "support/arithmetic.h"

namespace braid::fuser {
namespace {

constexpr int64_t kBitsInAByte = 8;
constexpr int64_t kFlipsAtOnce = 1024;

/// ATen's Mersenne Twister, a block at a time. Its own loop takes one number through several calls,
/// which for dropout costs half as much as the layer's products.
class Twister {
 public:
  explicit Twister(const at::mt19937& engine) : data_(engine.data()) {}

  at::mt19937 engine() const {
    at::mt19937 engine;
    engine.set_data(data_);
    return engine;
  }

  void fill(std::span<uint32_t> words) {
    while (!words.empty()) {
      if (data_.left_ == 1) refill();
      const auto count = std::min<size_t>(data_.left_ - 1, words.size());
      std::ranges::transform(std::span(data_.state_).subspan(data_.next_, count), words.begin(),
                             temper);
      data_.next_ += count;
      data_.left_ -= static_cast<int>(count);
      words = words.subspan(count);
    }
  }

 private:
  static constexpr int kLength = at::MERSENNE_STATE_N;
  static constexpr int kLag = at::MERSENNE_STATE_M;

  static uint32_t temper(uint32_t y) {
    y ^= y >> 11;
    y ^= (y << 7) & 0x9d2c5680;
    y ^= (y << 15) & 0xefc60000;
    return y ^ (y >> 18);
  }

  void refill() {
    auto& state = data_.state_;
    const auto twist = [&](int i, int next, int lagged) {
      const uint32_t joined = (state[i] & at::UMASK) | (state[next] & at::LMASK);
      state[i] = state[lagged] ^ (joined >> 1) ^ (-(joined & 1) & at::MATRIX_A);
    };
    for (int i = 0; i < kLength - kLag; ++i) twist(i, i + 1, i + kLag);
    for (int i = kLength - kLag; i < kLength - 1; ++i) twist(i, i + 1, i + kLag - kLength);
    twist(kLength - 1, 0, kLag - 1);
    data_.next_ = 0;
    data_.left_ = kLength + 1;  // ATen counts the word that makes it refill
  }

  at::mt19937_data_pod data_;
};

/// Asks `next_flips` for a run of elements at a time, and gives each one bit.
template <typename NextFlips>
at::Tensor packed(int64_t count, NextFlips next_flips) {
  const int64_t length = ceil_div(count, kBitsInAByte);
  at::Tensor bits = at::empty({length}, at::kByte);
  auto* bytes = bits.mutable_data_ptr<uint8_t>();
  std::fill_n(bytes, length, 0);
  std::array<uint8_t, kFlipsAtOnce> flips{};
  for (int64_t done = 0; done < count;) {
    const auto [bit, first] = std::div(done, length);
    const int64_t run = std::min({kFlipsAtOnce, length - first, count - done});
    next_flips(std::span(flips).first(run));
    const auto weight = static_cast<uint8_t>(1 << bit);
    for (int64_t i = 0; i < run; ++i) bytes[first + i] |= flips[i] != 0 ? weight : 0;
    done += run;
  }
  return bits;
}

at::Tensor draw_with_aten(at::IntArrayRef size, at::IntArrayRef order, double p,
                          const at::Generator& generator) {
  const at::Tensor mask = at::empty_permuted(size, order, at::kByte).bernoulli_(p, generator);
  const auto* next = mask.const_data_ptr<uint8_t>();
  return packed(mask.numel(), [&](std::span<uint8_t> flips) {
    std::copy_n(std::exchange(next, next + flips.size()), flips.size(), flips.begin());
  });
}

/// Two words make a fraction of 53 bits, the first giving the high ones. It wins if it is below p.
at::Tensor draw_in_blocks(int64_t count, double p, at::Generator generator) {
  constexpr int kFractionBits = 53;
  constexpr uint32_t kHighMask = (1U << (kFractionBits - 32)) - 1;
  const auto limit = static_cast<uint64_t>(std::ceil(std::ldexp(p, kFractionBits)));
  const auto high_limit = static_cast<uint32_t>(limit >> 32);
  const auto low_limit = static_cast<uint32_t>(limit);

  const std::scoped_lock lock(generator.mutex());
  auto* source = generator.get<at::CPUGeneratorImpl>();
  Twister twister(source->engine());
  std::array<uint32_t, 2 * kFlipsAtOnce> words{};
  at::Tensor bits = packed(count, [&](std::span<uint8_t> flips) {
    twister.fill(std::span(words).first(2 * flips.size()));
    for (size_t i = 0; i < flips.size(); ++i) {
      const uint32_t borrow = words[2 * i + 1] < low_limit ? 1 : 0;
      flips[i] = (words[2 * i] & kHighMask) < high_limit + borrow ? 1 : 0;
    }
  });
  source->set_engine(twister.engine());
  return bits;
}

/// Some builds of torch draw through MKL, and so get other numbers.
bool blocks_match_aten() {
  constexpr int64_t kCount = 1000;
  constexpr double kChance = 0.3;
  const at::Generator ours = at::detail::createCPUGenerator();
  const at::Generator atens = at::detail::createCPUGenerator();
  return draw_in_blocks(kCount, kChance, ours)
             .equal(draw_with_aten({kCount}, {0}, kChance, atens)) &&
         ours.get<at::CPUGeneratorImpl>()->random() == atens.get<at::CPUGeneratorImpl>()->random();
}

at::Tensor random_bits(at::IntArrayRef size, at::IntArrayRef order, double p) {
  static const bool kBlocksMatch = blocks_match_aten();
  const at::Generator& generator = at::detail::getDefaultCPUGenerator();
  // ATen raises for the arguments that it rejects.
  const bool is_valid =
      p >= 0 && p <= 1 && std::ranges::all_of(size, [](int64_t extent) { return extent >= 0; });
  return kBlocksMatch && is_valid ? draw_in_blocks(c10::multiply_integers(size), p, generator)
                                  : draw_with_aten(size, order, p, generator);
}

}  // namespace

void define_random_bits(torch::Library& library) {
  library.def("random_bits(SymInt[] size, int[] order, float p) -> Tensor",
              {at::Tag::nondeterministic_seeded});
  library.impl("random_bits", c10::DispatchKey::CompositeExplicitAutograd, &random_bits);
}

}  // namespace braid::fuser
