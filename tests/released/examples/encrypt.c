/* Encrypts standard input on a node with AES-CTR, with several requests in flight.
 *
 *   cargo build --release
 *   cc examples/encrypt.c -I host-driver/c/include -L target/release -ldpu_client -o encrypt
 *   LD_LIBRARY_PATH=target/release ./encrypt ADDRESS CREDENTIALS KEY IV <plain >cipher
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dpu_client.h>

enum { PIECES = 4, PIECE_BYTES = 64 * 1024, BLOCK_BYTES = 16 };

static uint8_t plain[PIECES * PIECE_BYTES], cipher[PIECES * PIECE_BYTES];

static void fail(const char *cause) {
    fprintf(stderr, "encrypt: %s\n", cause);
    exit(1);
}

static void check(dpu_status status) {
    if (status < 0) fail(dpu_last_error());
}

/* Gives the number of bytes, or 0 if `digits` is not hexadecimal or does not fit. */
static size_t from_hex(const char *digits, uint8_t *bytes, size_t capacity) {
    size_t length = strlen(digits) / 2;
    if (length > capacity || strlen(digits) != 2 * length) return 0;
    if (strspn(digits, "0123456789abcdefABCDEF") != 2 * length) return 0;
    for (size_t index = 0; index < length; index++)
        sscanf(digits + 2 * index, "%2hhx", bytes + index);
    return length;
}

/* The counter is one big-endian number. */
static void advance(uint8_t counter[BLOCK_BYTES], size_t blocks) {
    for (int index = BLOCK_BYTES - 1; index >= 0; index--, blocks >>= 8) {
        blocks += counter[index];
        counter[index] = (uint8_t)blocks;
    }
}

/* Encrypts the first `length` bytes of `plain` into `cipher`. */
static void encrypt_batch(dpu_connection *connection, uint8_t counter[BLOCK_BYTES], size_t length) {
    for (size_t offset = 0; offset < length; offset += PIECE_BYTES) {
        size_t left = length - offset, piece = left < PIECE_BYTES ? left : (size_t)PIECE_BYTES;
        uint8_t body[DPU_AES_CTR_BODY_BYTES];
        check(dpu_aes_ctr_body(counter, body));
        advance(counter, PIECE_BYTES / BLOCK_BYTES);

        dpu_request request = DPU_REQUEST_INIT;
        request.accelerator = "aes";
        request.body = body;
        request.body_length = sizeof body;
        request.input = plain + offset;
        request.output = cipher + offset;
        request.input_length = request.output_capacity = piece;
        check(dpu_async_post_req(connection, &request));
    }
    dpu_ack ack = DPU_ACK_INIT;
    dpu_status status;
    while ((status = dpu_poll_ack_req(connection, &ack, -1)) == DPU_OK) check(ack.status);
    check(status);
}

int main(int argc, char **argv) {
    uint8_t key[32], counter[BLOCK_BYTES];
    if (argc != 5 || from_hex(argv[4], counter, sizeof counter) != sizeof counter) {
        fputs("Usage: encrypt ADDRESS CREDENTIALS KEY IV <plain >cipher\n", stderr);
        return 2;
    }

    dpu_options options = DPU_OPTIONS_INIT;
    options.credits = PIECES;
    dpu_connection *connection;
    check(dpu_connect(argv[1], argv[2], &options, &connection));
    check(dpu_load_aes_key(connection, key, from_hex(argv[3], key, sizeof key)));

    dpu_registration *inputs, *outputs;
    check(dpu_register(connection, plain, sizeof plain, DPU_INPUT, &inputs));
    check(dpu_register(connection, cipher, sizeof cipher, DPU_OUTPUT, &outputs));

    size_t length;
    while ((length = fread(plain, 1, sizeof plain, stdin)) > 0) {
        encrypt_batch(connection, counter, length);
        if (fwrite(cipher, 1, length, stdout) != length) fail("cannot write the output");
    }
    if (ferror(stdin)) fail("cannot read the input");
    if (fflush(stdout) != 0) fail("cannot write the output");

    dpu_deregister(inputs);
    dpu_deregister(outputs);
    dpu_disconnect(connection);
    return 0;
}
