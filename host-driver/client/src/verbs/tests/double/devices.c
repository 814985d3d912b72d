/* Devices, and the rules of their drivers. Those were read in Linux 6.12's drivers/infiniband and
 * in rdma-core's providers. Limits that firmware sets are examples. */

#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "double.h"

/* The headers that Linux allows for, in iboe_get_mtu. */
enum { ROCE_HEADER_BYTES = 96 };

static const struct driver DRIVERS[] = {
    /* Intel E810: icrdma_hw.h, irdma_query_port and irdma_modify_qp_roce. Recent kernels spare a
     * queue pair that has never left RESET; this follows those before them. */
    {.name = "irdma", .max_qp_wr = 4063, .max_qp_rd_atom = 127, .max_qp_init_rd_atom = 255,
     .max_inline_data = 101, .reset_is_final = true},
    /* Broadcom: bnxt_re_query_port and bnxt_re_modify_qp. */
    {.name = "bnxt_re", .max_qp_wr = 65535, .max_qp_rd_atom = 126, .max_qp_init_rd_atom = 126,
     .max_inline_data = 96, .lists_roce_v1 = true, .mtu_margin = ROCE_HEADER_BYTES,
     .checks_path_mtu = true},
    /* NVIDIA ConnectX: mlx5_query_port_roce, and the provider's qp_state_max_gs. */
    {.name = "mlx5", .max_qp_wr = 32768, .max_qp_rd_atom = 16, .max_qp_init_rd_atom = 16,
     .max_inline_data = 220, .lists_roce_v1 = true, .mtu_margin = ROCE_HEADER_BYTES,
     .checks_post_state = true},
};

enum { MAX_DEVICES = 256 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct device devices[MAX_DEVICES];
static int device_count;

int lock(void) { return pthread_mutex_lock(&mutex); }

void unlock(int *locked) { pthread_mutex_unlock(&mutex); }

void breach(struct device *device, const char *rule) {
    if (!device->seen.breach) device->seen.breach = rule;
}

void *create(struct ibv_context *context, size_t size) {
    ((struct device *)context->device)->seen.live_objects++;
    return calloc(1, size);
}

int discard(struct ibv_context *context, void *object) {
    ((struct device *)context->device)->seen.live_objects--;
    free(object);
    return 0;
}

/* For tests: adds a device with one port, whose interface has an IPv6 and then an IPv4 address. */
struct device *double_add_device(const char *driver, int interface_mtu) {
    LOCKED;
    for (size_t i = 0; i < sizeof DRIVERS / sizeof *DRIVERS && device_count < MAX_DEVICES; i++) {
        if (strcmp(DRIVERS[i].name, driver)) continue;
        struct device *device = &devices[device_count];
        snprintf(device->verbs.name, sizeof device->verbs.name, "%s_%d", driver, device_count++);
        device->driver = &DRIVERS[i];
        device->interface_mtu = interface_mtu;
        return device;
    }
    abort();
}

struct observations double_observe(struct device *device) {
    LOCKED;
    return device->seen;
}

bool double_lists_roce_v1(struct device *device) { return device->driver->lists_roce_v1; }

enum ibv_mtu port_mtu(const struct device *device) {
    enum ibv_mtu mtu = IBV_MTU_4096;
    while (mtu > IBV_MTU_256 && 128 << mtu > device->interface_mtu - device->driver->mtu_margin)
        mtu--;
    return mtu;
}

/* As rdma_check_ah_attr and rdma_fill_sgid_attr. */
int check_path(struct device *device, const struct ibv_ah_attr *path, enum ibv_qp_type type) {
    static const uint8_t IPV4_PREFIX[12] = {[10] = 0xff, 0xff};
    int last_gid = device->driver->lists_roce_v1 ? 3 : 1;
    if (path->port_num != 1 || !path->is_global || path->grh.sgid_index > last_gid) return EINVAL;
    if (path->grh.sgid_index != last_gid || memcmp(path->grh.dgid.raw, IPV4_PREFIX, 12))
        breach(device, "a path was not RoCEv2 over IPv4");
    if (!path->grh.hop_limit) breach(device, "a path had a time to live of zero");
    device->seen.traffic_class[type == IBV_QPT_UD] = path->grh.traffic_class;
    device->seen.service_level[type == IBV_QPT_UD] = path->sl;
    return 0;
}

int ibv_fork_init(void) { return 0; }

struct ibv_device **ibv_get_device_list(int *count) {
    LOCKED;
    struct ibv_device **list = calloc(device_count + 1, sizeof *list);
    for (int i = 0; i < device_count; i++) list[i] = &devices[i].verbs;
    *count = device_count;
    return list;
}

void ibv_free_device_list(struct ibv_device **list) { free(list); }

const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    LOCKED;
    struct ibv_context verbs = {
        .device = device,
        .async_fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC),
        .ops = {.poll_cq = poll_cq, .req_notify_cq = req_notify_cq, .post_send = post_send,
                .post_recv = post_recv},
    };
    struct context *context = create(&verbs, sizeof *context);
    context->verbs = verbs;
    return &context->verbs;
}

int ibv_close_device(struct ibv_context *context) {
    LOCKED;
    close(context->async_fd);
    return discard(context, context);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *limits) {
    const struct driver *driver = ((struct device *)context->device)->driver;
    *limits = (struct ibv_device_attr){
        .max_qp_wr = driver->max_qp_wr,
        .max_qp_rd_atom = driver->max_qp_rd_atom,
        .max_qp_init_rd_atom = driver->max_qp_init_rd_atom,
        .phys_port_cnt = 1,
    };
    return 0;
}

int(ibv_query_port)(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *out) {
    if (port != 1) return EINVAL;
    *(struct ibv_port_attr *)out = (struct ibv_port_attr){
        .state = IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = port_mtu((struct device *)context->device),
        .link_layer = IBV_LINK_LAYER_ETHERNET,
    };
    return 0;
}

/* Like the real one, it blocks unless the caller has changed the descriptor. */
int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) {
    eventfd_t one;
    if (eventfd_read(context->async_fd, &one)) return -1;
    LOCKED;
    *event = ((struct context *)context)->event;
    ((struct pair *)event->element.qp)->unacknowledged_events++;
    return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event) {
    LOCKED;
    ((struct pair *)event->element.qp)->unacknowledged_events--;
}
