/* RedN's list walk: it follows the links, and breaks off at the item that has the key. */

#include "dpu_bpf.h"

struct query {
    dpu_u64 key;
    dpu_u32 region;
    dpu_u32 head; /* The first item's offset. No item is at 0. */
};

struct item {
    dpu_u64 key;
    dpu_u64 next;
    dpu_u8 value[64];
};

int list_walk(const struct query *query) {
    const dpu_u64 key = query->key;
    const dpu_u32 region = query->region;
    struct item item;
    dpu_u64 place;
    for (place = query->head; place; place = item.next) {
        dpu_read(&item, region, place, sizeof item);
        if (item.key == key) break;
    }
    if (!place) return DPU_NOT_FOUND;
    dpu_reply(item.value, sizeof item.value);
    return DPU_DONE;
}
