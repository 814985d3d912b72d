/* A counter that any number of clients share: it adds to a word, and answers with what that was. */

#include "dpu_bpf.h"

struct addition {
    dpu_u64 amount;
    dpu_u32 region;
    dpu_u32 offset; /* A multiple of 8. */
};

int count(const struct addition *addition) {
    dpu_u64 before = dpu_fetch_add(addition->region, addition->offset, addition->amount);
    dpu_reply(&before, sizeof before);
    return DPU_DONE;
}
