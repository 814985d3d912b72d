/* Protection domains, and the regions and address handles in them. */

#include "double.h"

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
    LOCKED;
    struct domain *domain = create(context, sizeof *domain);
    domain->verbs.context = context;
    return &domain->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *domain) {
    LOCKED;
    return ((struct domain *)domain)->users ? EBUSY : discard(domain->context, domain);
}

/* As ib_check_mr_access and ib_umem_get, which refuses an empty region if its address is aligned. */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *start, size_t length, uint64_t iova,
                                unsigned access) {
    LOCKED;
    if (iova != (uintptr_t)start) return refuse(EINVAL);
    if (!length || (access & IBV_ACCESS_REMOTE_WRITE && !(access & IBV_ACCESS_LOCAL_WRITE)))
        return refuse(EINVAL);
    struct device *device = DEVICE(domain);
    struct region *region = create(domain->context, sizeof *region);
    uint32_t key = ++device->last_number << 8;
    *region = (struct region){
        .verbs = {.context = domain->context, .pd = domain, .addr = start, .length = length,
                  .lkey = key, .rkey = key},
        .access = access,
        .next = device->regions,
    };
    device->regions = region;
    device->seen.registrations++;
    device->seen.relaxed_registrations += !!(access & IBV_ACCESS_RELAXED_ORDERING);
    ((struct domain *)domain)->users++;
    return &region->verbs;
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *domain, void *start, size_t length, int access) {
    return ibv_reg_mr_iova2(domain, start, length, (uintptr_t)start, access);
}

int ibv_dereg_mr(struct ibv_mr *region) {
    LOCKED;
    struct region **link = &DEVICE(region)->regions;
    while (&(*link)->verbs != region) link = &(*link)->next;
    *link = (*link)->next;
    ((struct domain *)region->pd)->users--;
    return discard(region->context, region);
}

bool may_reach(struct ibv_pd *domain, uint32_t key, uint64_t address, uint32_t length, int access) {
    for (struct region *region = DEVICE(domain)->regions; region; region = region->next) {
        uint64_t start = (uintptr_t)region->verbs.addr;
        if (region->verbs.lkey == key)
            return region->verbs.pd == domain && (region->access & access) == access &&
                   start <= address && address + length <= start + region->verbs.length;
    }
    return false;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *domain, struct ibv_ah_attr *path) {
    LOCKED;
    int error = check_path(DEVICE(domain), path, IBV_QPT_UD);
    if (error) return refuse(error);
    struct ibv_ah *handle = create(domain->context, sizeof *handle);
    *handle = (struct ibv_ah){.context = domain->context, .pd = domain};
    ((struct domain *)domain)->users++;
    return handle;
}

int ibv_destroy_ah(struct ibv_ah *handle) {
    LOCKED;
    ((struct domain *)handle->pd)->users--;
    return discard(handle->context, handle);
}
