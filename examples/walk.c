// Exports a linked list, and has the node walk it and copy from it. See docs/programs.md.
//
//     cc walk.c -ldpu_client -o walk
//     dpu run --config regions.toml -- ./walk < ../accelerators/programs/bpf/list.o

#include <dpu_client.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// These two are as in list.c.
struct query {
    uint64_t key;
    uint32_t region, head;
};

struct item {
    uint64_t key, next;
    char value[64];
};

static void check(dpu_status status) {
    if (status == DPU_OK) return;
    fprintf(stderr, "walk: %s\n", dpu_last_error());
    exit(1);
}

int main(void) {
    static char object[1 << 16];
    size_t object_length = fread(object, 1, sizeof object, stdin);
    dpu_connection *node;
    uint32_t walk;
    check(dpu_connect(NULL, NULL, NULL, &node));
    check(dpu_load_program(node, "walk", object, object_length, NULL, &walk));

    // An offset of 0 ends the list, so the first place stays empty.
    dpu_memory *memory;
    void *bytes;
    check(dpu_memory_new(9 * sizeof(struct item), &memory, &bytes));
    struct item *items = (struct item *)bytes;
    for (unsigned key = 1; key <= 8; key++) {
        items[key].key = key;
        items[key].next = key < 8 ? (key + 1) * sizeof *items : 0;
        snprintf(items[key].value, sizeof items->value, "the value of %u", key);
    }
    dpu_grant grant = {"reader", DPU_READ};
    dpu_region list, scratch;
    check(dpu_export(node, "list", memory, &grant, 1, &list));

    char value[64];
    struct query query = {8, list.number, sizeof *items};
    check(dpu_run_program(node, walk, &query, sizeof query, value, sizeof value, NULL));
    puts(value);

    // By way of the node's SRAM, the value comes back to the start of the list's memory.
    check(dpu_create_region(node, "scratch", sizeof value, DPU_IN_SRAM, NULL, 0, &scratch));
    dpu_place there = {scratch.number, 0}, back = {list.number, 0};
    check(dpu_region_write(node, there, value, sizeof value, 0));
    check(dpu_region_copy(node, there, back, sizeof value, 1));
    check(dpu_region_wait(node, list.number));
    puts((const char *)bytes);

    check(dpu_withdraw(node, "scratch"));
    check(dpu_withdraw(node, "list"));
    puts(dpu_status_text(dpu_region_read(node, back, value, 1)));
    dpu_memory_free(memory);
    dpu_disconnect(node);
    return 0;
}
