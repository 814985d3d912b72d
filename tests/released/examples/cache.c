/* Counts visits in a node's cache: one read-modify-write for each name, and then all counts at once.
 *
 *     cc examples/cache.c -Ihost-driver/c/include -Ltarget/release -ldpu_client -o cache
 *     ./cache NODE CREDENTIALS NAME...
 */

#include <dpu_client.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(dpu_status status) {
    if (status >= 0) return;
    fprintf(stderr, "error: %s\n", dpu_last_error());
    exit(1);
}

/* Not atomic: another client's visit between the two calls is lost. */
static void visit(dpu_connection *connection, const char *name) {
    uint64_t count = 0;
    dpu_status status = dpu_kv_get(connection, name, strlen(name), &count, sizeof count, NULL);
    if (status != DPU_ERROR_NOT_FOUND) check(status);
    count++;
    check(dpu_kv_set(connection, name, strlen(name), &count, sizeof count));
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fprintf(stderr, "usage: %s NODE CREDENTIALS NAME...\n", argv[0]);
        return 2;
    }
    dpu_connection *connection;
    check(dpu_connect(argv[1], argv[2], NULL, &connection));
    for (int i = 3; i < argc; i++) visit(connection, argv[i]);

    uint64_t counts[argc];
    for (int i = 3; i < argc; i++) {
        uint64_t *count = &counts[i];
        check(dpu_kv_post_get(connection, argv[i], strlen(argv[i]), count, sizeof *count, count));
    }
    dpu_ack ack = DPU_ACK_INIT;
    while (dpu_poll_ack_req(connection, &ack, -1) == DPU_OK) {
        uint64_t *count = ack.context;
        if (ack.status == DPU_ERROR_NOT_FOUND) *count = 0; /* It has been evicted already. */
        else check(ack.status);
    }
    for (int i = 3; i < argc; i++) printf("%s: %" PRIu64 "\n", argv[i], counts[i]);
    dpu_disconnect(connection);
    return 0;
}
