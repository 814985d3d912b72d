// Seals a text through one chain, opens it through another, and then forges it.
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include <dpu_client.h>

static dpu_status call(dpu_connection *node, const char *chain, uint32_t direction, const void *input,
                       size_t length, char output[64]) {
    dpu_aes_gcm_request gcm = DPU_AES_GCM_REQUEST_INIT;
    gcm.direction = direction;
    dpu_step steps[2] = {DPU_STEP_INIT, DPU_STEP_INIT};
    steps[0].accelerator = "wide";
    steps[0].body = "\1";
    steps[0].body_length = 1;
    steps[1].aes_gcm = &gcm;

    dpu_request request = DPU_REQUEST_INIT;
    request.accelerator = chain;
    request.input = input;
    request.input_length = length;
    request.output = output;
    request.output_capacity = 64;
    return dpu_chain_call(node, &request, steps, 2, NULL);
}

int main(void) {
    dpu_connection *node;
    char sealed[64] = {0}, opened[64] = {0}, untouched[64] = {0};
    assert(dpu_connect(NULL, NULL, NULL, &node) == DPU_OK);
    assert(dpu_load_aes_gcm_key(node, "sixteen byte key", 16) == DPU_OK);
    assert(call(node, "seal", DPU_ENCRYPT, "abc", 3, sealed) == DPU_OK);
    assert(call(node, "open", DPU_DECRYPT, sealed, 3 + 16, opened) == DPU_OK);
    sealed[18] ^= 1;
    assert(call(node, "open", DPU_DECRYPT, sealed, 3 + 16, untouched) == DPU_ERROR_TAG);
    printf("%s%s; %s\n", opened, untouched, dpu_last_error());
    dpu_disconnect(node);
}
