// One QP to the node, and the memory that it uses. Any failure ends the program with its cause.

#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    AREA_BYTES = 64 * 1024,
    QKEY = 0x11111111,
    // How long a completion that must come may take.
    PATIENCE_MS = 30000,
};

struct options {
    uint32_t mtu, psn, node_qp, node_psn, rkey;
    uint64_t address;
    // Whether a datagram that gets no answer is sent again.
    bool is_lossy;
};

struct memory {
    _Alignas(4096) uint8_t outgoing[AREA_BYTES];
    uint8_t incoming[AREA_BYTES];
    // The only part that the node may READ and WRITE.
    uint8_t shared[AREA_BYTES];
};

struct connection {
    struct options options;
    struct memory *memory;
    struct ibv_mr *local, *shared;
    struct ibv_qp *qp;
    // Null unless the QP is UD.
    struct ibv_ah *node;
};

// What to post. The fields that an opcode has no use for are ignored.
struct request {
    enum ibv_wr_opcode opcode;
    void *data;
    uint32_t length;
    // From the start of the node's region.
    uint32_t offset;
    uint32_t immediate;
    // The addend, or the value to compare with.
    uint64_t operand;
    uint64_t swap;
};

// Creates a QP, which `connect_to_node` makes ready once the node has been told its number.
struct connection create_connection(struct options options, enum ibv_qp_type type);
void connect_to_node(struct connection *connection);

void post(struct connection *connection, struct request request);
// Waits for the oldest request, which must end with this status.
void finish(struct connection *connection, enum ibv_wc_status status);
// Posts a request and waits for it to succeed.
void perform(struct connection *connection, struct request request);

// Offers the whole of `incoming` for one message.
void post_receive(struct connection *connection);
// Waits for a message, and returns false if none comes in time.
bool receive(struct connection *connection, int milliseconds, struct ibv_wc *message);
