/* A test double for libibverbs, built against the real header and loaded in the library's place.
 *
 * Each device follows one driver of Linux, and a test plays the node at the far end of its cable.
 * What a driver refuses, the double refuses. What a device would punish in silence, it notes as a
 * breach. It has no firmware, no timing and no loss. */

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* How a driver differs from the others. */
struct driver {
    const char *name;
    int max_qp_wr;
    int max_qp_rd_atom;
    int max_qp_init_rd_atom;
    int max_inline_data;
    bool lists_roce_v1;     /* Each address has a GID for RoCE v1, and then one for v2. */
    int mtu_margin;         /* What it takes off the interface's MTU to find the port's. */
    bool checks_path_mtu;   /* It refuses a path MTU above the port's. */
    bool reset_is_final;    /* RESET and ERR both put the hardware's QP in error, for good. */
    bool checks_post_state; /* It refuses a receive before INIT, and a SEND before RTS. */
};

/* What a test can see of a device. */
struct observations {
    const char *breach; /* The first, or null. */
    int live_objects;
    int traffic_class[2]; /* Of the RC queue pair's path, and of the datagrams'. */
    int service_level[2];
    int registrations, relaxed_registrations, inline_sends;
};

enum { MAX_DATAGRAM_BYTES = 256 };

struct datagram {
    struct datagram *next;
    uint32_t qpn, qkey, length;
    uint8_t bytes[MAX_DATAGRAM_BYTES];
};

struct device {
    struct ibv_device verbs;
    const struct driver *driver;
    int interface_mtu;
    struct observations seen;
    uint32_t last_number;
    struct region *regions;
    struct pair *pairs;
    struct datagram *sent;
};

struct context {
    struct ibv_context verbs;
    struct ibv_async_event event;
};

struct domain {
    struct ibv_pd verbs;
    int users;
};

struct region {
    struct ibv_mr verbs;
    int access;
    uint64_t iova; /* The address of its first byte, which for the double is at `verbs.addr`. */
    size_t mapped; /* For a dma-buf: how much of its file the double has mapped, up to its end. */
    struct region *next;
};

struct completion {
    struct ibv_wc verbs;
    struct pair *sender; /* Polling it frees this pair's SENDs, up to `sends`. */
    uint64_t sends;
};

struct channel {
    struct ibv_comp_channel verbs;
    struct ibv_cq *queue;
};

struct queue {
    struct ibv_cq verbs;
    int users, unacknowledged_events;
    bool is_armed;
    uint64_t pushed, polled;
    struct completion ring[];
};

struct pair {
    struct ibv_qp verbs;
    struct ibv_qp_cap cap;
    int access, path_mtu, unacknowledged_events;
    bool is_dead; /* See `reset_is_final`. */
    uint32_t receives;
    uint64_t sends, freed_sends;
    struct pair *next;
};

/* One lock for everything, held until the end of the function. */
#define LOCKED __attribute__((cleanup(unlock))) int locked = lock()
int lock(void);
void unlock(int *locked);

#define DEVICE(object) ((struct device *)(object)->context->device)

void breach(struct device *device, const char *rule);
enum ibv_mtu port_mtu(const struct device *device);
int check_path(struct device *device, const struct ibv_ah_attr *path, enum ibv_qp_type type);

/* Makes a zeroed object that counts as alive until `discard`. */
void *create(struct ibv_context *context, size_t size);
int discard(struct ibv_context *context, void *object);

static inline void *refuse(int error) {
    errno = error;
    return NULL;
}

/* These bytes, if `key` gives `access` to them for a queue pair of `domain`; or null. */
void *reach(struct ibv_pd *domain, uint32_t key, uint64_t address, uint32_t length, int access);

void complete(struct ibv_cq *queue, struct completion completion);
int poll_cq(struct ibv_cq *queue, int room, struct ibv_wc *completions);
int req_notify_cq(struct ibv_cq *queue, int solicited_only);

/* Puts a pair in its error state, which flushes its receives. */
void fail(struct pair *pair);
int post_send(struct ibv_qp *pair, struct ibv_send_wr *work, struct ibv_send_wr **bad);
int post_recv(struct ibv_qp *pair, struct ibv_recv_wr *work, struct ibv_recv_wr **bad);
