/* Completion queues, which hold just what was asked for, and their channels. */

#include <sys/eventfd.h>
#include <unistd.h>

#include "double.h"

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) {
    LOCKED;
    struct channel *channel = create(context, sizeof *channel);
    channel->verbs.context = context;
    channel->verbs.fd = eventfd(0, EFD_SEMAPHORE | EFD_CLOEXEC);
    return &channel->verbs;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) {
    LOCKED;
    if (((struct channel *)channel)->queue) return EBUSY;
    close(channel->fd);
    return discard(channel->context, channel);
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *tag,
                             struct ibv_comp_channel *channel, int vector) {
    LOCKED;
    if (entries < 1 || vector) return refuse(EINVAL);
    struct queue *queue = create(context, sizeof *queue + entries * sizeof *queue->ring);
    queue->verbs =
        (struct ibv_cq){.context = context, .channel = channel, .cq_context = tag, .cqe = entries};
    if (channel) ((struct channel *)channel)->queue = &queue->verbs;
    return &queue->verbs;
}

int ibv_destroy_cq(struct ibv_cq *verbs) {
    LOCKED;
    struct queue *queue = (struct queue *)verbs;
    if (queue->users) return EBUSY;
    if (queue->unacknowledged_events) breach(DEVICE(verbs), "ibv_destroy_cq would wait for ever");
    if (verbs->channel) ((struct channel *)verbs->channel)->queue = NULL;
    return discard(verbs->context, queue);
}

void complete(struct ibv_cq *verbs, struct completion completion) {
    struct queue *queue = (struct queue *)verbs;
    if (queue->pushed - queue->polled == (uint64_t)verbs->cqe) {
        breach(DEVICE(verbs), "a completion queue overflowed");
        return;
    }
    queue->ring[queue->pushed++ % verbs->cqe] = completion;
    if (queue->is_armed) eventfd_write(verbs->channel->fd, 1);
    queue->is_armed = false;
}

int poll_cq(struct ibv_cq *verbs, int room, struct ibv_wc *completions) {
    LOCKED;
    struct queue *queue = (struct queue *)verbs;
    int count = 0;
    while (count < room && queue->polled < queue->pushed) {
        struct completion next = queue->ring[queue->polled++ % verbs->cqe];
        if (next.sender) next.sender->freed_sends = next.sends;
        completions[count++] = next.verbs;
    }
    return count;
}

/* Completions that are in the queue already give no event. */
int req_notify_cq(struct ibv_cq *verbs, int solicited_only) {
    LOCKED;
    ((struct queue *)verbs)->is_armed = verbs->channel && !solicited_only;
    return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **queue, void **tag) {
    eventfd_t one;
    if (eventfd_read(channel->fd, &one)) return -1;
    LOCKED;
    *queue = ((struct channel *)channel)->queue;
    *tag = (*queue)->cq_context;
    ((struct queue *)*queue)->unacknowledged_events++;
    return 0;
}

void ibv_ack_cq_events(struct ibv_cq *queue, unsigned count) {
    LOCKED;
    ((struct queue *)queue)->unacknowledged_events -= count;
}
