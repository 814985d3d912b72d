/* A search of a B+ tree, with a round trip to the owner for each level and one for the value. */

#include "dpu_bpf.h"

#define FAN_OUT 16

struct query {
    dpu_u64 key;
    dpu_u32 region;
    dpu_u32 root; /* Its offset. */
};

/* Entries are sorted. An inner node's has the least key of its child, and the length zero. A leaf's
 * has a value. Those that are not in use have the highest key, which nothing else may have. */
struct entry {
    dpu_u64 key;
    dpu_u32 offset, length;
};

int tree_search(const struct query *query) {
    const dpu_u64 key = query->key;
    const dpu_u32 region = query->region;
    struct entry node[FAN_OUT];
    const struct entry *entry;
    dpu_u64 place = query->root;
    do {
        dpu_read(node, region, place, sizeof node);
        entry = node;
#pragma unroll
        for (int step = FAN_OUT / 2; step; step /= 2)
            if (entry[step].key <= key) entry += step;
        if (entry->key > key) return DPU_NOT_FOUND;
        place = entry->offset;
    } while (!entry->length);

    if (entry->key != key) return DPU_NOT_FOUND;
    dpu_output(region, place, entry->length);
    return DPU_DONE;
}
