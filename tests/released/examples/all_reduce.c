/* One worker of a group, which averages a gradient with the others. Start one for each rank.
 *
 *     cc examples/all_reduce.c -Ihost-driver/c/include -Ltarget/release -ldpu_client -o all_reduce
 *     ./all_reduce NODE CREDENTIALS RANK SIZE
 */

#include <dpu_client.h>
#include <stdio.h>
#include <stdlib.h>

enum { ELEMENTS = 1000 };

static void check(dpu_status status) {
    if (status >= 0) return;
    fprintf(stderr, "error: %s\n", dpu_last_error());
    exit(1);
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fprintf(stderr, "usage: %s NODE CREDENTIALS RANK SIZE\n", argv[0]);
        return 2;
    }
    uint32_t rank = (uint32_t)atoi(argv[3]), size = (uint32_t)atoi(argv[4]);
    dpu_connection *connection;
    check(dpu_connect(argv[1], argv[2], NULL, &connection));
    check(dpu_join_group(connection, "example", rank, size));

    float gradient[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++) gradient[i] = (float)(rank + 1) * (float)i;

    dpu_collective sum = DPU_COLLECTIVE_INIT;
    sum.operation = DPU_ALL_REDUCE;
    sum.element = DPU_F32;
    sum.input = sum.output = gradient;
    sum.input_length = sum.output_capacity = sizeof gradient;
    check(dpu_collective_call(connection, &sum, NULL));

    printf("rank %u: the last mean is %g\n", (unsigned)rank, gradient[ELEMENTS - 1] / (float)size);
    dpu_disconnect(connection);
    return 0;
}
