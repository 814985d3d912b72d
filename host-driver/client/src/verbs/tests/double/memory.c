/* Protection domains, and the regions and address handles in them. */

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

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
static struct ibv_mr *add_region(struct ibv_pd *domain, void *start, size_t length, uint64_t iova,
                                 unsigned access, size_t mapped) {
    LOCKED;
    if (!length || (access & IBV_ACCESS_REMOTE_WRITE && !(access & IBV_ACCESS_LOCAL_WRITE)))
        return refuse(EINVAL);
    struct device *device = DEVICE(domain);
    struct region *region = create(domain->context, sizeof *region);
    uint32_t key = ++device->last_number << 8;
    *region = (struct region){
        .verbs = {.context = domain->context, .pd = domain, .addr = start, .length = length,
                  .lkey = key, .rkey = key},
        .access = access,
        .iova = iova,
        .mapped = mapped,
        .next = device->regions,
    };
    device->regions = region;
    device->seen.registrations++;
    device->seen.relaxed_registrations += !!(access & IBV_ACCESS_RELAXED_ORDERING);
    ((struct domain *)domain)->users++;
    return &region->verbs;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *start, size_t length, uint64_t iova,
                                unsigned access) {
    if (iova != (uintptr_t)start) return refuse(EINVAL);
    return add_region(domain, start, length, iova, access, 0);
}

/* As UVERBS_METHOD_REG_DMABUF_MR and ib_umem_dmabuf_get. Any file will do for a dma-buf. */
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *domain, uint64_t offset, size_t length,
                                 uint64_t iova, int fd, int access) {
    struct stat file;
    if (fstat(fd, &file)) return NULL;
    size_t end = offset + length;
    if ((offset ^ iova) % getpagesize() || end > (size_t)file.st_size) return refuse(EINVAL);
    char *bytes = mmap(NULL, end, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED) return NULL;
    struct ibv_mr *region = add_region(domain, bytes + offset, length, iova, access, end);
    if (!region) munmap(bytes, end);
    return region;
}

struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *domain, void *start, size_t length, int access) {
    return ibv_reg_mr_iova2(domain, start, length, (uintptr_t)start, access);
}

int ibv_dereg_mr(struct ibv_mr *region) {
    LOCKED;
    struct region **link = &DEVICE(region)->regions;
    while (&(*link)->verbs != region) link = &(*link)->next;
    size_t mapped = (*link)->mapped;
    if (mapped) munmap((char *)region->addr + region->length - mapped, mapped);
    *link = (*link)->next;
    ((struct domain *)region->pd)->users--;
    return discard(region->context, region);
}

void *reach(struct ibv_pd *domain, uint32_t key, uint64_t address, uint32_t length, int access) {
    for (struct region *region = DEVICE(domain)->regions; region; region = region->next) {
        if (region->verbs.lkey == key && region->verbs.pd == domain &&
            (region->access & access) == access && region->iova <= address &&
            address + length <= region->iova + region->verbs.length)
            return (char *)region->verbs.addr + (address - region->iova);
    }
    return NULL;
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
