#include "checks.h"

#include <arpa/inet.h>
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    // The longest message that `echo` takes, and the longest READ or WRITE that it makes.
    ECHO_BYTES = 8192,
    // How far beyond a transfer its neighbours are checked.
    GUARD_BYTES = 64,
    // What comes before a datagram in its receive buffer.
    GRH_BYTES = 40,
    LENGTHS = 10,
};

// What the node's region should hold.
static uint8_t model[REGION_BYTES];

// The first has several packets, so that a PSN just short of the wrap crosses it in mid-message.
static uint32_t nth_length(const struct connection *connection, int n) {
    uint32_t mtu = connection->options.mtu;
    uint32_t lengths[LENGTHS] = {ECHO_BYTES - 1, 0, 1, 62, mtu - 1, mtu, mtu + 1, 2 * mtu, 3075, ECHO_BYTES};
    return lengths[n];
}

static void randomise(void *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) ((uint8_t *)bytes)[i] = random();
}

// Too large for `echo` to take it as the length of a copy.
static uint32_t any_immediate(void) { return random() | 1u << 31; }

static void expect_bytes(const char *what, const uint8_t *got, const uint8_t *due, size_t length) {
    for (size_t i = 0; i < length; i++)
        if (got[i] != due[i])
            errx(1, "%s: byte %zu of %zu is %#x, not %#x", what, i, length, got[i], due[i]);
}

static void expect_number(const char *what, uint64_t got, uint64_t due) {
    if (got != due) errx(1, "%s is %#" PRIx64 ", not %#" PRIx64, what, got, due);
}

// Posts a WRITE of new bytes, and puts them in the model.
static void post_write(struct connection *connection, enum ibv_wr_opcode opcode, uint32_t offset,
                       uint32_t length) {
    uint8_t *data = connection->memory->outgoing + offset;
    randomise(data, length);
    memcpy(model + offset, data, length);
    post(connection, (struct request){opcode, data, length, offset, .immediate = any_immediate()});
}

static void fill_region(struct connection *connection) {
    post_write(connection, IBV_WR_RDMA_WRITE, 0, REGION_BYTES);
    finish(connection, IBV_WC_SUCCESS);
}

static void post_read(struct connection *connection, uint32_t offset, uint32_t length) {
    uint8_t *data = connection->memory->incoming + offset;
    for (uint32_t i = 0; i < length; i++) data[i] = ~model[offset + i];
    post(connection, (struct request){IBV_WR_RDMA_READ, data, length, .offset = offset});
}

static void finish_read(struct connection *connection, uint32_t offset, uint32_t length) {
    finish(connection, IBV_WC_SUCCESS);
    expect_bytes("READ", connection->memory->incoming + offset, model + offset, length);
}

static void expect_region(struct connection *connection, uint32_t offset, uint32_t length) {
    post_read(connection, offset, length);
    finish_read(connection, offset, length);
}

static void check_writes_of(struct connection *connection, enum ibv_wr_opcode opcode) {
    fill_region(connection);
    for (int n = 0; n < LENGTHS; n++) {
        uint32_t length = nth_length(connection, n), offset = GUARD_BYTES + random() % 4096;
        post_write(connection, opcode, offset, length);
        finish(connection, IBV_WC_SUCCESS);
        expect_region(connection, offset - GUARD_BYTES, length + 2 * GUARD_BYTES);
    }
    expect_region(connection, 0, REGION_BYTES);
}

static void check_write(struct connection *connection) {
    check_writes_of(connection, IBV_WR_RDMA_WRITE);
}

static void check_write_immediate(struct connection *connection) {
    check_writes_of(connection, IBV_WR_RDMA_WRITE_WITH_IMM);
}

static void check_read(struct connection *connection) {
    fill_region(connection);
    for (int n = 0; n < LENGTHS; n++)
        expect_region(connection, random() % 4096, nth_length(connection, n));
    expect_region(connection, REGION_BYTES - 1, 1);
}

// The node keeps a word low byte first, as this machine does.
static uint64_t model_word(uint32_t offset) {
    uint64_t word;
    memcpy(&word, model + offset, sizeof word);
    return word;
}

// Posts an atomic, applies it to the model, and returns what it should fetch into `result`.
static uint64_t post_atomic(struct connection *connection, enum ibv_wr_opcode opcode,
                            uint32_t offset, uint64_t operand, uint64_t *result) {
    uint64_t before = model_word(offset), swap;
    randomise(&swap, sizeof swap);
    uint64_t after = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? before + operand
                     : before == operand                   ? swap
                                                           : before;
    memcpy(model + offset, &after, sizeof after);
    *result = ~before;
    post(connection, (struct request){opcode, result, 8, offset, .operand = operand, .swap = swap});
    return before;
}

static void expect_atomic(struct connection *connection, enum ibv_wr_opcode opcode, uint32_t offset,
                          uint64_t operand) {
    uint64_t *result = (uint64_t *)connection->memory->incoming;
    uint64_t due = post_atomic(connection, opcode, offset, operand, result);
    finish(connection, IBV_WC_SUCCESS);
    expect_number("an atomic's result", *result, due);
}

// A stride of 72 visits each of the eight words of a 64-byte line.
static void check_fetch_add(struct connection *connection) {
    fill_region(connection);
    for (uint32_t offset = 0; offset < 8 * 72; offset += 72) {
        uint64_t to_all_ones = ~model_word(offset), any;
        randomise(&any, sizeof any);
        expect_atomic(connection, IBV_WR_ATOMIC_FETCH_AND_ADD, offset, to_all_ones);
        expect_atomic(connection, IBV_WR_ATOMIC_FETCH_AND_ADD, offset, 1);
        expect_atomic(connection, IBV_WR_ATOMIC_FETCH_AND_ADD, offset, any);
    }
    expect_region(connection, 0, REGION_BYTES);
}

static void check_compare_swap(struct connection *connection) {
    fill_region(connection);
    for (uint32_t word = 0; word < 8; word++) {
        uint32_t offset = 72 * word;
        uint64_t near_miss = model_word(offset) ^ 1ull << 9 * word;
        expect_atomic(connection, IBV_WR_ATOMIC_CMP_AND_SWP, offset, near_miss);
        expect_atomic(connection, IBV_WR_ATOMIC_CMP_AND_SWP, offset, model_word(offset));
    }
    expect_region(connection, 0, REGION_BYTES);
}

// Each round has its own bytes, so a READ that is executed again still has one right answer.
static void check_burst(struct connection *connection) {
    enum { ROUNDS = 7, ROUND_BYTES = 2101, COUNTER = REGION_BYTES - 8 };
    uint64_t *results = (uint64_t *)(connection->memory->incoming + REGION_BYTES), due[ROUNDS];
    fill_region(connection);
    for (int i = 0; i < ROUNDS; i++) {
        post_write(connection, IBV_WR_RDMA_WRITE, i * ROUND_BYTES, ROUND_BYTES);
        post_read(connection, i * ROUND_BYTES, ROUND_BYTES);
        due[i] = post_atomic(connection, IBV_WR_ATOMIC_FETCH_AND_ADD, COUNTER, i + 1, &results[i]);
    }
    for (int i = 0; i < ROUNDS; i++) {
        finish(connection, IBV_WC_SUCCESS);
        finish_read(connection, i * ROUND_BYTES, ROUND_BYTES);
        finish(connection, IBV_WC_SUCCESS);
        expect_number("an atomic's result", results[i], due[i]);
    }
    expect_region(connection, 0, REGION_BYTES);
}

static void check_bad_rkey(struct connection *connection) {
    fill_region(connection);
    connection->options.rkey ^= 1;
    post_write(connection, IBV_WR_RDMA_WRITE, 0, 100);
    finish(connection, IBV_WC_REM_ACCESS_ERR);
}

static struct ibv_wc await_message(struct connection *connection) {
    struct ibv_wc message;
    if (!receive(connection, PATIENCE_MS, &message)) errx(1, "the node sent nothing back");
    return message;
}

static void expect_immediate(struct ibv_wc message, bool is_due, uint32_t immediate) {
    expect_number("the immediate's flag", !!(message.wc_flags & IBV_WC_WITH_IMM), is_due);
    if (is_due) expect_number("the immediate", ntohl(message.imm_data), immediate);
}

static struct request new_message(struct connection *connection, enum ibv_wr_opcode opcode,
                                  uint32_t length) {
    uint8_t *data = connection->memory->outgoing;
    randomise(data, length);
    return (struct request){opcode, data, length, .immediate = any_immediate()};
}

static void expect_echo(struct connection *connection, struct request sent, struct ibv_wc echo) {
    uint32_t start = connection->node ? GRH_BYTES : 0;
    expect_number("the echo's opcode", echo.opcode, IBV_WC_RECV);
    expect_number("the echo's length", echo.byte_len - start, sent.length);
    expect_immediate(echo, sent.opcode == IBV_WR_SEND_WITH_IMM, sent.immediate);
    expect_bytes("the echo", connection->memory->incoming + start, sent.data, sent.length);
}

static void check_sends_of(struct connection *connection, enum ibv_wr_opcode opcode) {
    for (int n = 0; n < LENGTHS; n++) {
        struct request message = new_message(connection, opcode, nth_length(connection, n));
        post_receive(connection);
        perform(connection, message);
        expect_echo(connection, message, await_message(connection));
    }
}

static void check_send(struct connection *connection) { check_sends_of(connection, IBV_WR_SEND); }

static void check_send_immediate(struct connection *connection) {
    check_sends_of(connection, IBV_WR_SEND_WITH_IMM);
}

// Nothing below resends a datagram, so on a lossy link this does. An echo that was only late then
// comes twice, and is known by its length, which no two messages of a check share.
static struct ibv_wc exchange_lossily(struct connection *connection, struct request message) {
    enum { RESEND_MS = 300 };
    for (int waited = 0; waited < PATIENCE_MS; waited += RESEND_MS) {
        struct ibv_wc echo;
        perform(connection, message);
        while (receive(connection, RESEND_MS, &echo)) {
            if (echo.byte_len == GRH_BYTES + message.length) return echo;
            post_receive(connection);
        }
    }
    errx(1, "no echo of a datagram of %u bytes", message.length);
}

static struct ibv_wc exchange(struct connection *connection, struct request message) {
    if (connection->options.is_lossy) return exchange_lossily(connection, message);
    perform(connection, message);
    return await_message(connection);
}

static void check_datagrams_of(struct connection *connection, enum ibv_wr_opcode opcode) {
    uint32_t mtu = connection->options.mtu, lengths[] = {64, 0, 1, 2, 3, 65, mtu - 1, mtu};
    for (size_t n = 0; n < sizeof lengths / sizeof *lengths; n++) {
        struct request message = new_message(connection, opcode, lengths[n]);
        post_receive(connection);
        struct ibv_wc echo = exchange(connection, message);
        expect_echo(connection, message, echo);
        expect_number("the echo's source QP", echo.src_qp, connection->options.node_qp);
    }
}

static void check_datagram(struct connection *connection) {
    check_datagrams_of(connection, IBV_WR_SEND);
}

static void check_datagram_immediate(struct connection *connection) {
    check_datagrams_of(connection, IBV_WR_SEND_WITH_IMM);
}

static void expect_copy(struct connection *connection, uint32_t length) {
    static uint8_t due[AREA_BYTES];
    uint8_t *shared = connection->memory->shared;
    randomise(shared, 2 * length);
    memcpy(due, shared, AREA_BYTES);
    memcpy(due + length, due, length);

    post_receive(connection);
    perform(connection, (struct request){IBV_WR_RDMA_WRITE_WITH_IMM, .immediate = length});
    struct ibv_wc notice = await_message(connection);
    expect_number("the copy's opcode", notice.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
    expect_immediate(notice, true, length);
    expect_bytes("the copy", shared, due, AREA_BYTES);
}

static void check_copy(struct connection *connection) {
    for (int n = 0; n < LENGTHS; n++) expect_copy(connection, nth_length(connection, n));
    // All but the last part of a long copy are WRITEs without an immediate.
    expect_copy(connection, 2 * ECHO_BYTES + 5);
}

const struct check CHECKS[] = {
    {"write", "WRITEs, each read back", IBV_QPT_RC, check_write},
    {"write-immediate", "the same, with immediates", IBV_QPT_RC, check_write_immediate},
    {"read", "READs", IBV_QPT_RC, check_read},
    {"fetch-add", "fetch-and-add, with carries through all 64 bits", IBV_QPT_RC, check_fetch_add},
    {"compare-swap", "compare-and-swap that misses, then hits", IBV_QPT_RC, check_compare_swap},
    {"burst", "WRITEs, READs and atomics in flight together", IBV_QPT_RC, check_burst},
    {"bad-rkey", "a wrong rkey gets a remote access error", IBV_QPT_RC, check_bad_rkey},
    {"send", "SENDs, which echo returns", IBV_QPT_RC, check_send},
    {"send-immediate", "the same, with immediates", IBV_QPT_RC, check_send_immediate},
    {"datagram", "UD SENDs, which echo returns", IBV_QPT_UD, check_datagram},
    {"datagram-immediate", "the same, with immediates", IBV_QPT_UD, check_datagram_immediate},
    {"copy", "echo READs this machine's memory and WRITEs it back", IBV_QPT_RC, check_copy},
    {0},
};
