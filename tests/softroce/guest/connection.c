#include "connection.h"

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <poll.h>

enum {
    PORT = 1,
    IPV4_GID_INDEX = 1,
    QUEUE_DEPTH = 64,
    READS_IN_FLIGHT = 16,
    ACK_TIMEOUT_134_MS = 15,
    RNR_DELAY_1_MS = 13,
    MOST_RETRIES = 7,
};

static const char NODE_GID[] = "::ffff:192.0.2.1";
static struct memory memory;

static void *made(void *object, const char *what) {
    if (!object) err(1, "cannot get %s", what);
    return object;
}

static void done(int error, const char *what) {
    if (!error) return;
    if (error > 0) errno = error;
    err(1, "cannot %s", what);
}

static struct ibv_cq *create_queue(struct ibv_context *device) {
    struct ibv_comp_channel *channel = made(ibv_create_comp_channel(device), "a channel");
    return made(ibv_create_cq(device, QUEUE_DEPTH, NULL, channel, 0), "a completion queue");
}

struct connection create_connection(struct options options, enum ibv_qp_type type) {
    struct ibv_device **devices = made(ibv_get_device_list(NULL), "the RDMA devices");
    if (!devices[0]) errx(1, "there is no RDMA device");
    struct ibv_context *device = made(ibv_open_device(devices[0]), "the RDMA device");
    ibv_free_device_list(devices);
    struct ibv_pd *domain = made(ibv_alloc_pd(device), "a protection domain");

    struct ibv_qp_init_attr shape = {
        .qp_type = type,
        .send_cq = create_queue(device),
        .recv_cq = create_queue(device),
        .cap.max_send_wr = QUEUE_DEPTH,
        .cap.max_recv_wr = QUEUE_DEPTH,
        .cap.max_send_sge = 1,
        .cap.max_recv_sge = 1,
        .sq_sig_all = true,
    };
    unsigned local = IBV_ACCESS_LOCAL_WRITE;
    unsigned remote = local | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    return (struct connection){
        .options = options,
        .memory = &memory,
        .local = made(ibv_reg_mr(domain, &memory, sizeof memory, local), "a region"),
        .shared = made(ibv_reg_mr(domain, memory.shared, AREA_BYTES, remote), "a shared region"),
        .qp = made(ibv_create_qp(domain, &shape), "a QP"),
    };
}

void connect_to_node(struct connection *connection) {
    const struct options *options = &connection->options;
    struct ibv_qp_attr attributes = {
        .port_num = PORT,
        .qkey = QKEY,
        .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
        .ah_attr.is_global = true,
        .ah_attr.port_num = PORT,
        .ah_attr.grh = {.sgid_index = IPV4_GID_INDEX, .hop_limit = 64},
        .path_mtu = IBV_MTU_256 + __builtin_ctz(options->mtu / 256),
        .dest_qp_num = options->node_qp,
        .rq_psn = options->node_psn,
        .sq_psn = options->psn,
        .max_dest_rd_atomic = READS_IN_FLIGHT,
        .max_rd_atomic = READS_IN_FLIGHT,
        .min_rnr_timer = RNR_DELAY_1_MS,
        .timeout = ACK_TIMEOUT_134_MS,
        .retry_cnt = MOST_RETRIES,
        .rnr_retry = MOST_RETRIES,
    };
    inet_pton(AF_INET6, NODE_GID, attributes.ah_attr.grh.dgid.raw);

    // Each step takes exactly the attributes that the QP's type defines for it.
    static const struct {
        enum ibv_qp_state state;
        int both, rc, ud;
        const char *what;
    } steps[] = {
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT, IBV_QP_ACCESS_FLAGS, IBV_QP_QKEY,
         "initialise the QP"},
        {IBV_QPS_RTR, 0,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER,
         0, "reach the node"},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN,
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC, 0,
         "make the QP ready to send"},
    };
    struct ibv_qp *qp = connection->qp;
    bool is_ud = qp->qp_type == IBV_QPT_UD;
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++) {
        attributes.qp_state = steps[i].state;
        int mask = IBV_QP_STATE | steps[i].both | (is_ud ? steps[i].ud : steps[i].rc);
        done(ibv_modify_qp(qp, &attributes, mask), steps[i].what);
    }
    if (is_ud) connection->node = made(ibv_create_ah(qp->pd, &attributes.ah_attr), "the node's MAC");
}

void post(struct connection *connection, struct request request) {
    const struct options *options = &connection->options;
    struct ibv_sge data = {(uintptr_t)request.data, request.length, connection->local->lkey};
    struct ibv_send_wr *refused, work = {
        .wr_id = request.length,
        .opcode = request.opcode,
        .sg_list = &data,
        .num_sge = request.length > 0,
        .imm_data = htonl(request.immediate),
    };
    if (connection->node) {
        work.wr.ud.ah = connection->node;
        work.wr.ud.remote_qpn = options->node_qp;
        work.wr.ud.remote_qkey = QKEY;
    } else if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
               request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
        work.wr.atomic.remote_addr = options->address + request.offset;
        work.wr.atomic.rkey = options->rkey;
        work.wr.atomic.compare_add = request.operand;
        work.wr.atomic.swap = request.swap;
    } else {
        work.wr.rdma.remote_addr = options->address + request.offset;
        work.wr.rdma.rkey = options->rkey;
    }
    done(ibv_post_send(connection->qp, &work, &refused), "post a request");
}

// Sleeps instead of spinning, which would take the host's time from the simulator.
static bool complete(struct ibv_cq *queue, int milliseconds, struct ibv_wc *completion) {
    for (;;) {
        done(ibv_req_notify_cq(queue, false), "ask for an event");
        int count = ibv_poll_cq(queue, 1, completion);
        if (count < 0) errx(1, "cannot poll for a completion");
        if (count > 0) return true;

        struct pollfd channel = {.fd = queue->channel->fd, .events = POLLIN};
        if (poll(&channel, 1, milliseconds) == 0) return false;
        void *unused;
        done(ibv_get_cq_event(queue->channel, &queue, &unused), "read an event");
        ibv_ack_cq_events(queue, 1);
    }
}

void finish(struct connection *connection, enum ibv_wc_status status) {
    struct ibv_wc completion;
    if (!complete(connection->qp->send_cq, PATIENCE_MS, &completion))
        errx(1, "a request never completed");
    if (completion.status != status)
        errx(1, "a request of %u bytes ended with \"%s\", not \"%s\"", (unsigned)completion.wr_id,
             ibv_wc_status_str(completion.status), ibv_wc_status_str(status));
}

void perform(struct connection *connection, struct request request) {
    post(connection, request);
    finish(connection, IBV_WC_SUCCESS);
}

void post_receive(struct connection *connection) {
    struct ibv_sge room = {(uintptr_t)memory.incoming, AREA_BYTES, connection->local->lkey};
    struct ibv_recv_wr *refused, work = {.sg_list = &room, .num_sge = 1};
    done(ibv_post_recv(connection->qp, &work, &refused), "post a receive");
}

bool receive(struct connection *connection, int milliseconds, struct ibv_wc *message) {
    if (!complete(connection->qp->recv_cq, milliseconds, message)) return false;
    if (message->status != IBV_WC_SUCCESS)
        errx(1, "a receive ended with \"%s\"", ibv_wc_status_str(message->status));
    return true;
}
