/* Queue pairs, and their states. */

#include "double.h"

/* The attributes that a step up must have, and those that it may: Linux's qp_state_table, without
 * alternate paths. The first index is the new state, and the second is whether the pair is UD. */
static const struct {
    int needed, optional;
} STEPS[IBV_QPS_RTS + 1][2] = {
    [IBV_QPS_INIT] = {{IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, 0},
                      {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0}},
    [IBV_QPS_RTR] = {{IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                      IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
                     {0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY}},
    [IBV_QPS_RTS] = {{IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                          IBV_QP_MAX_QP_RD_ATOMIC,
                      IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
                     {IBV_QP_SQ_PSN, IBV_QP_QKEY}},
};

static void count_uses(struct ibv_qp *pair, int change) {
    ((struct domain *)pair->pd)->users += change;
    ((struct queue *)pair->send_cq)->users += change;
    ((struct queue *)pair->recv_cq)->users += change;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wishes) {
    LOCKED;
    struct device *device = DEVICE(domain);
    uint32_t most = device->driver->max_qp_wr;
    if (wishes->qp_type != IBV_QPT_RC && wishes->qp_type != IBV_QPT_UD) return refuse(EOPNOTSUPP);
    if (wishes->cap.max_send_wr > most || wishes->cap.max_recv_wr > most) return refuse(EINVAL);
    if ((int)wishes->cap.max_inline_data > device->driver->max_inline_data) return refuse(EINVAL);
    struct pair *pair = create(domain->context, sizeof *pair);
    *pair = (struct pair){
        .verbs = {.context = domain->context, .pd = domain, .send_cq = wishes->send_cq,
                  .recv_cq = wishes->recv_cq, .qp_num = ++device->last_number,
                  .qp_type = wishes->qp_type, .state = IBV_QPS_RESET},
        .cap = wishes->cap,
        .next = device->pairs,
    };
    device->pairs = pair;
    count_uses(&pair->verbs, 1);
    return &pair->verbs;
}

int ibv_destroy_qp(struct ibv_qp *pair) {
    LOCKED;
    struct pair **link = &DEVICE(pair)->pairs;
    while (&(*link)->verbs != pair) link = &(*link)->next;
    if ((*link)->unacknowledged_events) breach(DEVICE(pair), "ibv_destroy_qp would wait for ever");
    *link = (*link)->next;
    count_uses(pair, -1);
    return discard(pair->context, pair);
}

static bool is_allowed(const struct ibv_qp *pair, enum ibv_qp_state next, int mask) {
    if (next == IBV_QPS_RESET) return !mask;
    if (next == IBV_QPS_ERR) return !mask && pair->state != IBV_QPS_RESET;
    if (next > IBV_QPS_RTS || next != pair->state + 1) return false;
    bool is_ud = pair->qp_type == IBV_QPT_UD;
    return (mask & ~STEPS[next][is_ud].optional) == STEPS[next][is_ud].needed;
}

static bool is_in_range(const struct device *device, const struct ibv_qp_attr *settings, int mask) {
    const struct driver *driver = device->driver;
    enum ibv_mtu largest = driver->checks_path_mtu ? port_mtu(device) : IBV_MTU_4096;
    if (mask & IBV_QP_PORT && settings->port_num != 1) return false;
    if (mask & IBV_QP_PKEY_INDEX && settings->pkey_index) return false;
    if (mask & IBV_QP_PATH_MTU && (!settings->path_mtu || settings->path_mtu > largest))
        return false;
    if (mask & IBV_QP_MAX_QP_RD_ATOMIC && settings->max_rd_atomic > driver->max_qp_init_rd_atom)
        return false;
    return !(mask & IBV_QP_MAX_DEST_RD_ATOMIC) ||
           settings->max_dest_rd_atomic <= driver->max_qp_rd_atom;
}

int ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *settings, int mask) {
    LOCKED;
    struct pair *pair = (struct pair *)verbs;
    struct device *device = DEVICE(verbs);
    enum ibv_qp_state next = settings->qp_state;
    if (!(mask & IBV_QP_STATE) || !is_allowed(verbs, next, mask & ~IBV_QP_STATE)) return EINVAL;
    if (!is_in_range(device, settings, mask) || (next == IBV_QPS_INIT && pair->is_dead))
        return EINVAL;
    int error = mask & IBV_QP_AV ? check_path(device, &settings->ah_attr, verbs->qp_type) : 0;
    if (error) return error;

    if (mask & IBV_QP_ACCESS_FLAGS) pair->access = settings->qp_access_flags;
    if (mask & IBV_QP_PATH_MTU) pair->path_mtu = 128 << settings->path_mtu;
    if (next == IBV_QPS_ERR) fail(pair);
    if (next == IBV_QPS_RESET) {
        pair->is_dead = device->driver->reset_is_final;
        pair->receives = 0;
    }
    verbs->state = next;
    return 0;
}

void fail(struct pair *pair) {
    pair->verbs.state = IBV_QPS_ERR;
    for (; pair->receives; pair->receives--)
        complete(pair->verbs.recv_cq, (struct completion){.verbs.status = IBV_WC_WR_FLUSH_ERR});
}
