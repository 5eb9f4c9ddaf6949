#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace braid {

/// How a thread's floating-point unit rounds, and whether it flushes denormals to zero.
/// `torch.set_flush_denormal` and audio hosts set that for the calling thread alone.
enum class FloatMode : uint32_t {};

#if defined(__x86_64__)

inline FloatMode current_float_mode() {
  return FloatMode{_mm_getcsr() & ~uint32_t{_MM_EXCEPT_MASK}};  // Those bits record past events.
}
inline void set_float_mode(FloatMode mode) { _mm_setcsr(static_cast<uint32_t>(mode)); }

#elif defined(__aarch64__)

inline FloatMode current_float_mode() {
  uint64_t control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  return static_cast<FloatMode>(control);
}
inline void set_float_mode(FloatMode mode) {
  asm volatile("msr fpcr, %0" : : "r"(static_cast<uint64_t>(mode)));
}

#else  // Torch cannot flush denormals here either.

inline FloatMode current_float_mode() { return {}; }
inline void set_float_mode(FloatMode /*mode*/) {}

#endif

/// Puts the thread in a mode, and back in its own afterwards.
class ScopedFloatMode {
 public:
  explicit ScopedFloatMode(FloatMode mode) : differs_(mode != own_) {
    if (differs_) set_float_mode(mode);
  }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;
  ~ScopedFloatMode() {
    if (differs_) set_float_mode(own_);
  }

 private:
  FloatMode own_ = current_float_mode();
  bool differs_;
};

}  // namespace braid
