// What the blocks of a model that skips are written with: see src/verilator/skipping.

#include <cstring>

#define HDL (vlSymsp->TOP.__Vhdl)

// Sets a variable, and runs `wake` if that changes it.
#define HDL_SET(to, from, wake) \
    { const __typeof__(to) value = from; if (to != value) { to = value; wake } }
// Sets a variable, and leaves bits in `changes` if that changes it.
#define HDL_SET_SUMMED(to, from) \
    { const __typeof__(to) value = from; changes |= to ^ value; to = value; }
// The same for four words. Data that changes at all mostly does so in its first word.
#define HDL_SET_FOUR_SUMMED(to0, from0, to1, from1, to2, from2, to3, from3) \
    { const EData word0 = from0, word1 = from1, word2 = from2, word3 = from3; \
      if (to0 != word0 || ((to1 ^ word1) | (to2 ^ word2) | (to3 ^ word3))) { \
          to0 = word0; to1 = word1; to2 = word2; to3 = word3; changes = 1; } }

#define HDL_COPY(to, from, words) __builtin_memcpy(&to, &from, 4 * words)
#define HDL_COPY_SUMMED(to, from, words) \
    if (to != from || differ<words>(&to, &from)) { HDL_COPY(to, from, words); changes = 1; }

// The parity of the bits of a wide variable that the words of a mask select.
#define HDL_PARITY(variable, ...) \
    ({ static const EData mask[] = {__VA_ARGS__}; parity<sizeof mask / 4>(variable.m_storage, mask); })

namespace skipping {

// Four words, at any address.
typedef uint64_t Vector __attribute__((vector_size(16), aligned(4), may_alias));
#define HDL_VECTOR(words) (*reinterpret_cast<const Vector*>(words))

template <int Words>
__attribute__((noinline, pure)) static IData parity(const EData* words, const EData* mask) {
    Vector sum{};
#pragma GCC unroll 16
    for (int at = 0; at + 4 <= Words; at += 4) sum ^= HDL_VECTOR(words + at) & HDL_VECTOR(mask + at);
    uint64_t folded = sum[0] ^ sum[1];
#pragma GCC unroll 3
    for (int at = Words / 4 * 4; at < Words; at++) folded ^= words[at] & mask[at];
    return __builtin_parityll(folded);
}

template <std::size_t Words>
__attribute__((noinline)) static void assign_bits(int width, int low, VlWide<Words>& to, IData from) {
    VL_ASSIGNSEL_WI(width, 8, low, to, from);
}

// Takes the arguments of VL_ASSIGNSEL_WI.
template <std::size_t Words>
__attribute__((always_inline)) inline void assign_byte(int width, int, int low, VlWide<Words>& to, IData from) {
    if (VL_UNLIKELY(low % 8 != 0 || unsigned(low) / 8 >= unsigned(width) / 8)) return assign_bits(width, low, to, from);
    reinterpret_cast<unsigned char*>(to.m_storage)[unsigned(low) / 8] = from;
}

// Compares at least four words. The last four may overlap the others.
template <int Words>
__attribute__((noinline, pure)) static bool differ(const EData* one, const EData* other) {
    Vector sum{};
#pragma GCC unroll 16
    for (int next = 0; next < Words; next += 4) {
        const int at = next + 4 > Words ? Words - 4 : next;
        sum |= HDL_VECTOR(one + at) ^ HDL_VECTOR(other + at);
    }
    return sum[0] | sum[1];
}

// Sets a variable, and tells whether that changed it.
template <typename Scalar>
__attribute__((always_inline)) inline bool update(Scalar& to, Scalar from) {
    if (to == from) return false;
    to = from;
    return true;
}

template <std::size_t Words>
__attribute__((always_inline)) inline bool update(VlWide<Words>& to, const VlWide<Words>& from) {
    const EData *old = to.m_storage, *value = from.m_storage;
    if constexpr (Words < 4) {
        if (std::memcmp(old, value, sizeof to) == 0) return false;
    } else {
        if (old[0] == value[0] && !differ<Words>(old, value)) return false;
    }
    to = from;
    return true;
}

}  // namespace skipping
