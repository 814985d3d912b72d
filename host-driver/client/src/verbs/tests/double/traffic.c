/* What crosses the cable: the work that the client posts, and the node's READs and WRITEs. */

#include <arpa/inet.h>
#include <sys/eventfd.h>

#include "double.h"

/* IPv4, UDP, the BTH and the ICRC; then the RETH, and an immediate or the AETH. */
enum { BASE_BYTES = 44, RETH_BYTES = 16, WORD_BYTES = 4 };

/* Whether the longest packet of a message fits the interface. */
static bool fits(const struct pair *pair, uint32_t length, int header_bytes) {
    int payload = length < (uint32_t)pair->path_mtu ? (int)length : pair->path_mtu;
    return BASE_BYTES + header_bytes + payload <= DEVICE(&pair->verbs)->interface_mtu;
}

/* The error for work that is posted before its time, if the driver notices. */
static int too_early(struct device *device, int error) {
    if (device->driver->checks_post_state) return error;
    breach(device, "work was posted to a queue pair that was not ready for it");
    return 0;
}

int post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *work, struct ibv_recv_wr **bad) {
    LOCKED;
    struct pair *pair = (struct pair *)verbs;
    for (; (*bad = work); work = work->next) {
        if (verbs->state == IBV_QPS_RESET) return too_early(DEVICE(verbs), EINVAL);
        if (pair->receives == pair->cap.max_recv_wr) return ENOMEM;
        pair->receives++;
        if (verbs->state == IBV_QPS_ERR) fail(pair);
    }
    return 0;
}

static enum ibv_wc_status send_datagram(struct pair *pair, const struct ibv_send_wr *work,
                                        struct ibv_sge bytes) {
    if (work->opcode != IBV_WR_SEND || work->wr.ud.ah->pd != pair->verbs.pd)
        return IBV_WC_LOC_QP_OP_ERR;
    if (bytes.length > MAX_DATAGRAM_BYTES) return IBV_WC_LOC_LEN_ERR;
    struct datagram **end = &DEVICE(&pair->verbs)->sent;
    while (*end) end = &(*end)->next;
    *end = malloc(sizeof **end);
    **end = (struct datagram){
        .qpn = work->wr.ud.remote_qpn, .qkey = work->wr.ud.remote_qkey, .length = bytes.length};
    if (bytes.length) memcpy((*end)->bytes, (void *)(uintptr_t)bytes.addr, bytes.length);
    return IBV_WC_SUCCESS;
}

/* The node answers every RC request that reaches it. */
static enum ibv_wc_status perform(struct pair *pair, const struct ibv_send_wr *work) {
    struct ibv_sge bytes = work->num_sge ? *work->sg_list : (struct ibv_sge){0};
    int access = work->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
    if (pair->verbs.state == IBV_QPS_ERR) return IBV_WC_WR_FLUSH_ERR;
    if (work->num_sge && !reach(pair->verbs.pd, bytes.lkey, bytes.addr, bytes.length, access))
        return IBV_WC_LOC_PROT_ERR;
    if (pair->verbs.qp_type == IBV_QPT_UD) return send_datagram(pair, work, bytes);
    int header_bytes = work->opcode == IBV_WR_SEND ? 0 : WORD_BYTES;
    return fits(pair, bytes.length, header_bytes) ? IBV_WC_SUCCESS : IBV_WC_RETRY_EXC_ERR;
}

/* A SEND holds its place until its own completion, or a later one, has been polled. */
int post_send(struct ibv_qp *verbs, struct ibv_send_wr *work, struct ibv_send_wr **bad) {
    LOCKED;
    struct pair *pair = (struct pair *)verbs;
    for (; (*bad = work); work = work->next) {
        if (verbs->state < IBV_QPS_RTS) return too_early(DEVICE(verbs), ENOMEM);
        if (pair->sends - pair->freed_sends == pair->cap.max_send_wr) return ENOMEM;
        if (work->num_sge > (int)pair->cap.max_send_sge) return ENOMEM;
        if (work->send_flags & IBV_SEND_INLINE) {
            if (work->num_sge && work->sg_list->length > pair->cap.max_inline_data) return EINVAL;
            DEVICE(verbs)->seen.inline_sends++;
        }
        struct ibv_wc result = {.wr_id = work->wr_id, .status = perform(pair, work)};
        pair->sends++;
        if (result.status || work->send_flags & IBV_SEND_SIGNALED)
            complete(verbs->send_cq, (struct completion){result, pair, pair->sends});
        if (result.status) fail(pair);
    }
    return 0;
}

/* For tests: takes the oldest datagram that the client has sent. */
bool double_take_datagram(struct device *device, struct datagram *taken) {
    LOCKED;
    struct datagram *oldest = device->sent;
    if (!oldest) return false;
    *taken = *oldest;
    device->sent = oldest->next;
    free(oldest);
    return true;
}

/* For tests: the node READs, or with an `immediate` it WRITEs. Tells whether that succeeded. */
bool double_access(struct device *device, uint32_t qpn, uint64_t address, uint32_t rkey,
                   void *bytes, uint32_t length, const uint32_t *immediate) {
    LOCKED;
    struct pair *pair = device->pairs;
    while (pair && pair->verbs.qp_num != qpn) pair = pair->next;
    if (!pair || pair->verbs.state < IBV_QPS_RTR || pair->verbs.state == IBV_QPS_ERR) return false;
    if (!fits(pair, length, immediate ? RETH_BYTES + WORD_BYTES : WORD_BYTES)) return false;
    int access = immediate ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
    void *memory = reach(pair->verbs.pd, rkey, address, length, access);
    if (!(pair->access & access) || (length && !memory)) {
        ((struct context *)pair->verbs.context)->event = (struct ibv_async_event){
            .element.qp = &pair->verbs, .event_type = IBV_EVENT_QP_ACCESS_ERR};
        eventfd_write(pair->verbs.context->async_fd, 1);
        fail(pair);
        return false;
    }
    if (length) memcpy(immediate ? memory : bytes, immediate ? bytes : memory, length);
    if (!immediate) return true;
    if (!pair->receives) return false;
    pair->receives--;
    struct ibv_wc received = {.opcode = IBV_WC_RECV_RDMA_WITH_IMM, .byte_len = length,
                              .wc_flags = IBV_WC_WITH_IMM, .imm_data = htonl(*immediate)};
    complete(pair->verbs.recv_cq, (struct completion){.verbs = received});
    return true;
}
