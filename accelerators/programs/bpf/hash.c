/* RedN's hash lookup. A key is in one of two buckets, which the client has worked out, and its value
 * lies elsewhere. Both buckets are read at once, so a lookup takes two round trips to the owner. */

#include "dpu_bpf.h"

struct query {
    dpu_u64 key; /* Not zero, which marks an empty bucket. */
    dpu_u32 region;
    dpu_u32 buckets[2]; /* Their offsets. */
};

struct bucket {
    dpu_u64 key;
    dpu_u32 value, length;
};

int hash_lookup(const struct query *query) {
    struct bucket first, second;
    dpu_start_read(&first, query->region, query->buckets[0], sizeof first);
    dpu_read(&second, query->region, query->buckets[1], sizeof second);

    const struct bucket *found = first.key == query->key ? &first : &second;
    if (found->key != query->key) return DPU_NOT_FOUND;
    dpu_output(query->region, found->value, found->length);
    return DPU_DONE;
}
