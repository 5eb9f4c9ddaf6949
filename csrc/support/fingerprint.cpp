#include "support/fingerprint.h"

// Compiled in, so that the library needs no libxxhash at run time.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace braid {

Fingerprint Fingerprint::of_bytes(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  Fingerprint result;
  result.words_ = {hash.low64, hash.high64};
  return result;
}

Fingerprint Fingerprint::Message::hash() const {
  return of_bytes(std::as_bytes(std::span(words_).first(length_)));
}

}  // namespace braid
