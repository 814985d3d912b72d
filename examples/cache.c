/* Counts visits in a node's cache, where each count lasts an hour, and then shows all of them.
 *
 *     cc examples/cache.c -Ihost-driver/c/include -Ltarget/release -ldpu_client -o cache
 *     ./cache NODE CREDENTIALS NAME...
 */

#include <dpu_client.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HOUR_MS = 3600 * 1000, MOST_DIGITS = 20 };

static void check(dpu_status status) {
    if (status >= 0) return;
    fprintf(stderr, "error: %s\n", dpu_last_error());
    exit(1);
}

/* No visit is lost, however many clients count at once: only one of them can add the first. */
static void visit(dpu_connection *connection, const char *name) {
    dpu_kv_item first = {.key = name, .key_length = strlen(name), .value = "1", .length = 1};
    first.lifetime_ms = HOUR_MS;
    dpu_status status;
    do {
        status = dpu_kv_increment(connection, name, strlen(name), 1, NULL);
        if (status == DPU_ERROR_NOT_FOUND) status = dpu_kv_store(connection, DPU_KV_ADD, &first);
    } while (status == DPU_ERROR_EXISTS);
    check(status);
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fprintf(stderr, "usage: %s NODE CREDENTIALS NAME...\n", argv[0]);
        return 2;
    }
    dpu_connection *connection;
    check(dpu_connect(argv[1], argv[2], NULL, &connection));
    char **names = argv + 3;
    int count = argc - 3;
    for (int i = 0; i < count; i++) visit(connection, names[i]);

    dpu_kv_item items[count];
    char digits[count][MOST_DIGITS];
    for (int i = 0; i < count; i++) {
        items[i] = (dpu_kv_item){.key = names[i], .key_length = strlen(names[i])};
        items[i].value = digits[i];
        items[i].capacity = MOST_DIGITS;
    }
    check(dpu_kv_get_items(connection, items, count));
    for (int i = 0; i < count; i++) {
        if (items[i].status == DPU_OK) printf("%s: %.*s\n", names[i], (int)items[i].length, digits[i]);
        else printf("%s: 0\n", names[i]); /* It has been evicted already. */
    }
    dpu_disconnect(connection);
    return 0;
}
