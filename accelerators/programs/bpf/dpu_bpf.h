/* What a program on a DPU-Direct node can call. docs/programs.md is the guide.
 *
 *     int lookup(const struct query *arguments, dpu_u64 length) { ... }
 *
 *     clang -O2 -target bpfel -c lookup.c
 *
 * A helper that fails ends the request with its error, so none has a result to check. */

#ifndef DPU_BPF_H
#define DPU_BPF_H

typedef unsigned char dpu_u8;
typedef unsigned short dpu_u16;
typedef unsigned int dpu_u32;
typedef unsigned long long dpu_u64;

/* What a program returns. From 2 to 255 are errors of its own. */
enum { DPU_DONE = 0, DPU_NOT_FOUND = 1 };

/* The most that one verb moves. */
#define DPU_MAX_VERB_BYTES 8192

/* A program is one function, so mark all others with this. */
#define DPU_INLINE static inline __attribute__((always_inline))

/* Helpers 1 to 9 all take these four arguments. */
#define DPU_HELPER(number) ((dpu_u64(*)(dpu_u64, dpu_u64, dpu_u64, dpu_u64))(number))

/* Reads from a region, and waits for that and for all verbs before it. */
DPU_INLINE void dpu_read(void *to, dpu_u32 region, dpu_u64 offset, dpu_u64 length) {
    DPU_HELPER(1)(region, offset, (dpu_u64)to, length);
}

/* The same without waiting. The fourth verb in a row waits all the same. */
DPU_INLINE void dpu_start_read(void *to, dpu_u32 region, dpu_u64 offset, dpu_u64 length) {
    DPU_HELPER(2)(region, offset, (dpu_u64)to, length);
}

/* Writes to a region, and waits until that and all verbs before it are done. */
DPU_INLINE void dpu_write(dpu_u32 region, dpu_u64 offset, const void *from, dpu_u64 length) {
    DPU_HELPER(3)(region, offset, (dpu_u64)from, length);
}

/* The same without waiting. Leave the bytes alone until a wait. */
DPU_INLINE void dpu_start_write(dpu_u32 region, dpu_u64 offset, const void *from, dpu_u64 length) {
    DPU_HELPER(4)(region, offset, (dpu_u64)from, length);
}

/* Waits for all verbs that have been started. Until then they have no order among themselves. */
DPU_INLINE void dpu_wait(void) {
    ((void (*)(void))5)();
    /* The compiler must not have read a buffer before its bytes have come. */
    __asm__ __volatile__("" ::: "memory");
}

/* Replaces the word at an offset that is a multiple of 8, if it is `expected`. Gives what it was. */
DPU_INLINE dpu_u64 dpu_compare_swap(dpu_u32 region, dpu_u64 offset, dpu_u64 expected,
                                    dpu_u64 desired) {
    return DPU_HELPER(6)(region, offset, desired, expected);
}

/* Adds to such a word, and gives what it was. */
DPU_INLINE dpu_u64 dpu_fetch_add(dpu_u32 region, dpu_u64 offset, dpu_u64 amount) {
    return DPU_HELPER(7)(region, offset, amount, 0);
}

/* Appends bytes of a region to the request's result, without waiting. They do not pass the program. */
DPU_INLINE void dpu_output(dpu_u32 region, dpu_u64 offset, dpu_u64 length) {
    for (; length > DPU_MAX_VERB_BYTES; length -= DPU_MAX_VERB_BYTES, offset += DPU_MAX_VERB_BYTES)
        DPU_HELPER(8)(region, offset, 0, DPU_MAX_VERB_BYTES);
    DPU_HELPER(8)(region, offset, 0, length);
}

/* Appends bytes of the program's own memory to the result, and waits as `dpu_read` does. */
DPU_INLINE void dpu_reply(const void *from, dpu_u64 length) {
    DPU_HELPER(9)(0, 0, (dpu_u64)from, length);
}

#endif
