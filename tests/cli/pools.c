// Uses the two nodes of `dpu run` and one that is absent.

#include <assert.h>
#include <dpu_client.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    char list[1024], key[16], value[16];
    snprintf(list, sizeof list, "%s,sim:absent", getenv("DPU_NODE"));
    dpu_connection *lenient, *strict;
    assert(dpu_connect_pool(list, NULL, NULL, 0, "echo", &lenient) == DPU_OK);
    assert(dpu_connect_pool(list, NULL, NULL, DPU_REPORT_OUTAGES, NULL, &strict) == DPU_OK);
    assert(dpu_pool_node_status(lenient, 1) == DPU_OK);
    assert(dpu_pool_node_status(lenient, 2) == DPU_ERROR_UNREACHABLE);
    assert(dpu_pool_node_status(lenient, 3) == DPU_ERROR_ARGUMENT);

    for (size_t number = 0, wanted = 0, home, length; wanted < 3; number++) {
        size_t size = (size_t)snprintf(key, sizeof key, "%zu", number);
        assert(dpu_pool_kv_home(lenient, key, size, &home) == DPU_OK);
        if (home != wanted) continue;
        int is_up = wanted++ < 2;
        assert(dpu_kv_set(lenient, key, size, key, size) == (is_up ? DPU_OK : DPU_ERROR_NOT_SENT));
        dpu_status status = dpu_kv_get(lenient, key, size, value, sizeof value, &length);
        assert(status == (is_up ? DPU_OK : DPU_ERROR_NOT_FOUND));
        status = dpu_kv_get(strict, key, size, value, sizeof value, &length);
        assert(is_up ? status == DPU_OK && !memcmp(value, key, size) : status == DPU_ERROR_NOT_SENT);
    }
    assert(dpu_load_aes_key(lenient, "sixteen letters.", 16) == DPU_OK);
    assert(dpu_kv_post_delete(lenient, "key", 3, NULL) == DPU_ERROR_ARGUMENT);
    puts(dpu_last_error());
    dpu_disconnect(lenient);
    dpu_disconnect(strict);
}
