// The client of a DPU-Direct node, for C99 and C++. Link with -ldpu_client. See docs/client.md.
//
// Any thread may call any function at any time, except that nothing may use a connection during or
// after its dpu_disconnect. The child of a fork must leave its parent's connections alone.
//
// Each structure starts with its size, and grows only at its end. Start from its _INIT macro; zero
// always means the default.
//
// This file is generated from the library's Rust source, so make changes there.

#ifndef DPU_CLIENT_H
#define DPU_CLIENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// ==== Statuses ===================================================================================

// DPU_OK, DPU_NO_ACK, or an error. Errors are negative, and later versions may add some.
typedef int32_t dpu_status;

enum {
    DPU_OK = 0,
    DPU_NO_ACK = 1,
    DPU_ERROR_OTHER = -1,
    // A null pointer, a value out of range, or a malformed request.
    DPU_ERROR_ARGUMENT = -2,
    // The file of credentials is missing or damaged.
    DPU_ERROR_CREDENTIALS = -3,
    // No libibverbs, or no RoCEv2 device that leads to the node.
    DPU_ERROR_NO_DEVICE = -4,
    // The device failed or refused.
    DPU_ERROR_DEVICE = -5,
    // The limit on locked memory is too low.
    DPU_ERROR_MEMLOCK = -6,
    // Small frames get through, and full-size ones do not.
    DPU_ERROR_MTU = -7,
    // The agent or the node does not answer.
    DPU_ERROR_UNREACHABLE = -8,
    // The agent refused, or has ended the session.
    DPU_ERROR_REFUSED = -9,
    // The connection has ended, so make a new one. The request did not run.
    DPU_ERROR_NOT_SENT = -10,
    // The connection has ended, so make a new one. The request ran once, in part, or not at all.
    DPU_ERROR_OUTCOME_UNKNOWN = -11,
    // The node lacks the accelerator, or the tenant may not call it.
    DPU_ERROR_NO_ACCELERATOR = -12,
    // The accelerator does not accept the body.
    DPU_ERROR_BODY = -13,
    // The connection has no key for this operation.
    DPU_ERROR_NO_KEY = -14,
    // The output is too small; the length is what it needs.
    DPU_ERROR_OVERFLOW = -15,
    // The accelerator failed.
    DPU_ERROR_ACCELERATOR = -16,
    // AES-GCM: the message is not the one that was encrypted.
    DPU_ERROR_TAG = -17,
    // The node speaks another version of the protocol.
    DPU_ERROR_VERSION = -18,
    // Only a simulated node can answer this.
    DPU_ERROR_NOT_SIMULATED = -19,
    // The cache does not hold the key. This and the next three leave the cache as it was.
    DPU_ERROR_NOT_FOUND = -20,
    // The key is empty, or longer than DPU_KV_MAX_KEY_BYTES.
    DPU_ERROR_KEY_LENGTH = -21,
    // The value is longer than DPU_KV_MAX_VALUE_BYTES.
    DPU_ERROR_VALUE_LENGTH = -22,
    // The tenant's part of the cache cannot take the value.
    DPU_ERROR_NO_ROOM = -23,
    // The key has a value, so none was added. This and the next two leave it as it was.
    DPU_ERROR_EXISTS = -24,
    // The key's value has another version.
    DPU_ERROR_CHANGED = -25,
    // The key's value is not a decimal number below 2^64.
    DPU_ERROR_NOT_A_NUMBER = -26,
    // The connection has joined no group. This and the next six end a collective.
    DPU_ERROR_NO_GROUP = -30,
    // A member has died or left. The group stays broken.
    DPU_ERROR_MEMBER_LOST = -31,
    // A member did not post in time.
    DPU_ERROR_DEADLINE = -32,
    // The members' elements differ.
    DPU_ERROR_TYPE_MISMATCH = -33,
    // The members' operations, operators or roots differ.
    DPU_ERROR_OPERATION_MISMATCH = -34,
    // The members' lengths differ.
    DPU_ERROR_LENGTH_MISMATCH = -35,
    // One of the connection's several nodes is lost; dpu_last_error has its address.
    DPU_ERROR_NODE_LOST = -36,
    // There is no such region, or the tenant has no right in it.
    DPU_ERROR_NO_REGION = -50,
    // The tenant lacks that right in the region.
    DPU_ERROR_FORBIDDEN = -51,
    // The access reaches beyond the region's end.
    DPU_ERROR_OUT_OF_BOUNDS = -52,
    // The region's owner does not answer. A write may or may not have happened.
    DPU_ERROR_OWNER_LOST = -53,
    // The program is not there, or has broken a rule or exceeded a budget.
    DPU_ERROR_PROGRAM = -54
};

// What a status means, in general. The text is never freed.
const char *dpu_status_text(dpu_status status);

// The cause of this thread's latest error, be it a call's or an ack's. It lasts until the next.
const char *dpu_last_error(void);

// ==== Connections and requests ===================================================================

enum {
    // A role of registered memory: the node may read it.
    DPU_INPUT = 1,
    // The node may write it.
    DPU_OUTPUT = 2,
    // The length of what dpu_aes_ctr_body makes.
    DPU_AES_CTR_BODY_BYTES = 24,
    // A flag of dpu_options: operations on one key of the cache do not wait for each other.
    DPU_UNORDERED = 1
};

typedef struct dpu_connection dpu_connection;

typedef struct dpu_registration dpu_registration;

typedef struct dpu_options {
    size_t size;
    // Such as "mlx5_0"; by default the one on the route to the node.
    const char *device;
    // From 1.
    uint32_t port;
    // Counts only if has_gid_index is set.
    uint32_t gid_index;
    uint32_t has_gid_index;
    // By default the largest that both the port and the node have.
    uint32_t mtu;
    // By default the node's.
    uint32_t dscp;
    // Requests in flight; more wait in the library. By default 32.
    uint32_t credits;
    // 10 s by default. Requests get a tenth more for each MiB in flight.
    uint64_t timeout_ms;
    // DPU_UNORDERED, or none.
    uint64_t flags;
    // Counts only if has_service_level is set. By default it follows the node's priority.
    uint32_t service_level;
    uint32_t has_service_level;
    // Unless this is 0, no further queue pairs are opened for the node to use on a lossy network.
    size_t no_stripes;
} dpu_options;

#define DPU_OPTIONS_INIT {sizeof(dpu_options), NULL, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}

// The name and the body are copied. The input and the output belong to the node until the ack has
// been taken, or the connection closed. Each has less than 4 GiB, and may be empty.
typedef struct dpu_request {
    size_t size;
    const char *accelerator;
    // The accelerator's arguments: at most 200 bytes.
    const void *body;
    size_t body_length;
    const void *input;
    size_t input_length;
    void *output;
    size_t output_capacity;
    // Comes back in the ack.
    void *context;
} dpu_request;

#define DPU_REQUEST_INIT {sizeof(dpu_request), NULL, NULL, 0, NULL, 0, NULL, 0, NULL}

typedef struct dpu_ack {
    size_t size;
    void *context;
    // Of the result, which lies at the start of the output.
    size_t length;
    // Since the request was posted.
    uint64_t latency_ns;
    // How the request ended.
    dpu_status status;
    uint32_t reserved;
} dpu_ack;

#define DPU_ACK_INIT {sizeof(dpu_ack), NULL, 0, 0, 0, 0}

// Connects to the agent at "HOST" or "HOST:PORT", or to the simulated node at "sim:PATH".
// `credentials` is the path of a tenant's file. If either is null, it comes from the variable
// DPU_NODE or DPU_CREDENTIALS, which `dpu run` sets. `options` may be null. After a failure, *connection is null.
dpu_status dpu_connect(const char *address,
                       const char *credentials,
                       const dpu_options *options,
                       dpu_connection **connection);

// Ends the node's access to all memory. Every unfinished request gets an ack with an error.
dpu_status dpu_close(dpu_connection *connection);

// Closes a connection and frees it, with the acks that were not taken. Null is ignored.
void dpu_disconnect(dpu_connection *connection);

// Loads the connection's key of 16 or 32 bytes for AES-CTR. It replaces the former key at once.
dpu_status dpu_load_aes_key(dpu_connection *connection, const void *key, size_t length);

// Registers memory once, for all requests whose input or output lies inside it. Any other input is
// copied, and any other output is registered for each request, which is slow on most NICs. `roles`
// is DPU_INPUT, DPU_OUTPUT or both. The node keeps that right between requests.
dpu_status dpu_register(dpu_connection *connection,
                        void *memory,
                        size_t length,
                        uint32_t roles,
                        dpu_registration **registration);

// Call it before freeing the memory, once no request uses that. It may follow dpu_disconnect, and
// waits until 10 ms after the latest request that read the memory. Null is ignored.
void dpu_deregister(dpu_registration *registration);

// Makes the body with which "aes" encrypts or decrypts in counter mode, as OpenSSL does.
dpu_status dpu_aes_ctr_body(const uint8_t iv[16], uint8_t body[DPU_AES_CTR_BODY_BYTES]);

// Makes a request, and waits for its end. *length, unless `length` is null, gets the result's.
dpu_status dpu_call(dpu_connection *connection, const dpu_request *request, size_t *length);

// Posts a request without waiting. After DPU_OK, exactly one ack follows, whatever goes wrong.
dpu_status dpu_async_post_req(dpu_connection *connection, const dpu_request *request);

// Takes the oldest ack, whichever thread posted its request, or gives DPU_NO_ACK at once.
dpu_status dpu_async_ack_req(dpu_connection *connection, dpu_ack *ack);

// The same, but it waits for up to `timeout_ms`. If that is negative, it waits until there is an
// ack, and DPU_NO_ACK means that those of all posted requests have been taken.
dpu_status dpu_poll_ack_req(dpu_connection *connection, dpu_ack *ack, int32_t timeout_ms);

// ==== GPU memory =================================================================================

// As dpu_register, for `length` bytes from `offset` of the dma-buf `fd`, which is duplicated. The
// requests of this connection then name them by the addresses from `memory` on, which the CPU never
// follows: give the GPU's own pointer. A request that needs the CPU to read or write them fails
// with DPU_ERROR_ARGUMENT. No GPU has tried this.
dpu_status dpu_register_dmabuf(dpu_connection *connection,
                               int fd,
                               size_t offset,
                               void *memory,
                               size_t length,
                               uint32_t roles,
                               dpu_registration **registration);

// ==== AES-GCM ====================================================================================

enum {
    DPU_ENCRYPT = 1,
    DPU_DECRYPT = 2,
    DPU_AES_GCM_TAG_BYTES = 16
};

// Encrypting gives the ciphertext and then its tag, which is the input for decrypting. Never
// encrypt twice with one key and IV. The associated data is copied; the rest is as in dpu_request.
//
// The node decrypts into a buffer that the library owns. That is copied to the output after a good
// tag. After DPU_ERROR_TAG or any other error it is wiped, and the output is untouched.
typedef struct dpu_aes_gcm_request {
    size_t size;
    // DPU_ENCRYPT or DPU_DECRYPT.
    uint32_t direction;
    uint8_t iv[12];
    const void *associated;
    size_t associated_length;
    const void *input;
    size_t input_length;
    void *output;
    size_t output_capacity;
    void *context;
} dpu_aes_gcm_request;

#define DPU_AES_GCM_REQUEST_INIT {sizeof(dpu_aes_gcm_request), 0, {0}, NULL, 0, NULL, 0, NULL, 0, NULL}

// As dpu_load_aes_key, for AES-GCM. A connection's first key decides its mode, and the agent
// refuses a key for the other. Never use one key in both: counter mode would reveal GCM's hash
// key.
dpu_status dpu_load_aes_gcm_key(dpu_connection *connection, const void *key, size_t length);

// As dpu_call.
dpu_status dpu_aes_gcm_call(dpu_connection *connection,
                            const dpu_aes_gcm_request *request,
                            size_t *length);

// As dpu_async_post_req.
dpu_status dpu_aes_gcm_post(dpu_connection *connection, const dpu_aes_gcm_request *request);

// ==== Chains: see docs/chains.md =================================================================

// The arguments of one step, which are copied. A step that is not named gets none.
typedef struct dpu_step {
    size_t size;
    const char *accelerator;
    const void *body;
    size_t body_length;
    // If it is not null, it stands for the three fields above. Only its direction, IV and
    // associated data count. The chain's output is untouched unless the tag is good.
    const dpu_aes_gcm_request *aes_gcm;
} dpu_step;

#define DPU_STEP_INIT {sizeof(dpu_step), NULL, NULL, 0, NULL}

// As dpu_call, for a chain, with the arguments of `count` of its steps. A failure has the status
// that the step alone would give, and dpu_last_error names the step.
dpu_status dpu_chain_call(dpu_connection *connection,
                          const dpu_request *request,
                          const dpu_step *steps,
                          size_t count,
                          size_t *length);

// The same as dpu_async_post_req.
dpu_status dpu_chain_post(dpu_connection *connection,
                          const dpu_request *request,
                          const dpu_step *steps,
                          size_t count);

// ==== The tenant's key-value cache: see docs/kv.md ===============================================

enum {
    DPU_KV_MAX_KEY_BYTES = 64,
    DPU_KV_MAX_VALUE_BYTES = 4096
};

// Keys and values are bytes, not strings. A get or a delete of a key that is not there gives
// DPU_ERROR_NOT_FOUND. *length is as in dpu_call.
dpu_status dpu_kv_get(dpu_connection *connection,
                      const void *key,
                      size_t key_length,
                      void *value,
                      size_t capacity,
                      size_t *length);

dpu_status dpu_kv_set(dpu_connection *connection,
                      const void *key,
                      size_t key_length,
                      const void *value,
                      size_t length);

dpu_status dpu_kv_delete(dpu_connection *connection, const void *key, size_t key_length);

// The same without waiting, like dpu_async_post_req. The key is copied, and the value belongs to
// the node until the ack has been taken. A connection's operations on one key take effect in the
// order of their posting, unless it was made with DPU_UNORDERED.
dpu_status dpu_kv_post_get(dpu_connection *connection,
                           const void *key,
                           size_t key_length,
                           void *value,
                           size_t capacity,
                           void *context);

dpu_status dpu_kv_post_set(dpu_connection *connection,
                           const void *key,
                           size_t key_length,
                           const void *value,
                           size_t length,
                           void *context);

dpu_status dpu_kv_post_delete(dpu_connection *connection,
                              const void *key,
                              size_t key_length,
                              void *context);

// ==== The cache's flags, lifetimes, versions, counters and batches ===============================

enum {
    // For dpu_kv_store: in any case.
    DPU_KV_SET = 0,
    // Only if the key has no value; otherwise DPU_ERROR_EXISTS.
    DPU_KV_ADD = 1,
    // Only if it has one; otherwise DPU_ERROR_NOT_FOUND.
    DPU_KV_REPLACE = 2,
    // Only if that has the item's version; otherwise DPU_ERROR_CHANGED or DPU_ERROR_NOT_FOUND.
    DPU_KV_COMPARE_AND_SWAP = 3
};

// A key and its value. Start from zeros.
typedef struct dpu_kv_item {
    const void *key;
    size_t key_length;
    // A store only reads it.
    void *value;
    size_t length;
    // The room at value, for a get.
    size_t capacity;
    // It changes whenever the value is stored or counted.
    uint64_t version;
    // How long it lasts from now, or 0 for ever.
    uint64_t lifetime_ms;
    // Any number, which comes back with the value.
    uint32_t flags;
    // After a get: DPU_OK, DPU_ERROR_NOT_FOUND, or DPU_ERROR_OVERFLOW if length is over capacity.
    dpu_status status;
} dpu_kv_item;

// Looks up any number of keys, in as few requests as hold them, and fills in each item. Only a
// failure of the whole call is its status.
dpu_status dpu_kv_get_items(dpu_connection *connection, dpu_kv_item *items, size_t count);

// Stores an item's value, flags and lifetime on a condition, such as DPU_KV_ADD. If that succeeds,
// it gives the item its new version.
dpu_status dpu_kv_store(dpu_connection *connection, uint32_t condition, dpu_kv_item *item);

// Gives a key a new lifetime; 0 is for ever.
dpu_status dpu_kv_touch(dpu_connection *connection,
                        const void *key,
                        size_t key_length,
                        uint64_t lifetime_ms);

// Adds to a value that is a decimal number, and wraps around at 2^64. *result is the sum, unless
// result is null.
dpu_status dpu_kv_increment(dpu_connection *connection,
                            const void *key,
                            size_t key_length,
                            uint64_t amount,
                            uint64_t *result);

// The same downwards, but it stops at zero.
dpu_status dpu_kv_decrement(dpu_connection *connection,
                            const void *key,
                            size_t key_length,
                            uint64_t amount,
                            uint64_t *result);

// Removes all of the tenant's keys.
dpu_status dpu_kv_flush(dpu_connection *connection);

// ==== Pools: see docs/pools.md ===================================================================

enum {
    // For dpu_connect_pool: reading a key whose node is down gives DPU_ERROR_NOT_SENT or
    // DPU_ERROR_OUTCOME_UNKNOWN, and not DPU_ERROR_NOT_FOUND.
    DPU_REPORT_OUTAGES = 1
};

// As dpu_connect, for the nodes whose `addresses` are between commas. It fails only if none is up.
// The pool takes every call that waits for its result, the loading of keys, dpu_close and
// dpu_disconnect. It cannot post, register memory or join a group.
//
// `flags` is DPU_REPORT_OUTAGES or 0. `repeatable` is null, or has between commas the accelerators
// besides "aes" whose requests do no harm if they run twice.
dpu_status dpu_connect_pool(const char *addresses,
                            const char *credentials,
                            const dpu_options *options,
                            uint32_t flags,
                            const char *repeatable,
                            dpu_connection **pool);

// Gives DPU_OK while the node at this place of the list, from 0, is up. While it is down it gives
// DPU_ERROR_UNREACHABLE, and dpu_last_error says why.
dpu_status dpu_pool_node_status(dpu_connection *pool, size_t node);

// Gives the place in the list of the node that has a key of the cache.
dpu_status dpu_pool_kv_home(dpu_connection *pool, const void *key, size_t key_length, size_t *node);

// ==== Groups and collectives =====================================================================

enum {
    DPU_MAX_GROUP_SIZE = 64,
    // All get the inputs, combined element by element.
    DPU_ALL_REDUCE = 1,
    // The same for sums; blocks of 1 KiB of zeros do not travel.
    DPU_SPARSE_ALL_REDUCE = 2,
    // The root alone gets the combined inputs.
    DPU_REDUCE = 3,
    // The others get the root's input, in outputs of just its length.
    DPU_BROADCAST = 4,
    // All get the inputs end to end, by rank.
    DPU_ALL_GATHER = 5,
    // The root gets the inputs' dpu_key_counts, summed by key.
    DPU_MERGE = 6,
    // Each input is an equal piece for every rank. Each member gets its own pieces, combined.
    DPU_REDUCE_SCATTER = 7,
    // Ends once all have posted it. It needs no buffers.
    DPU_BARRIER = 8,
    // How a reduction combines elements.
    DPU_SUM = 0,
    DPU_MIN = 1,
    DPU_MAX = 2,
    DPU_AVERAGE = 3,
    // The elements' type. The node works on the first five as they are. docs/collectives.md says
    // what the library does for the others, how floats are rounded, and what NaNs give.
    DPU_I32 = 1,
    DPU_F32 = 2,
    DPU_I64 = 3,
    DPU_BF16 = 4,
    DPU_F16 = 5,
    DPU_F64 = 6,
    DPU_I8 = 7,
    DPU_I16 = 8,
    DPU_U8 = 9,
    DPU_U16 = 10,
    DPU_U32 = 11,
    DPU_U64 = 12,
    DPU_BOOL = 13,
    DPU_COMPLEX64 = 14,
    DPU_COMPLEX128 = 15
};

// All members must post the same collectives in the same order, and each succeeds or fails for
// all. A member that gets no result needs no output. The buffers are as in dpu_request, but they
// may overlap, at the cost of a copy of the input.
typedef struct dpu_collective {
    size_t size;
    uint32_t operation;
    // DPU_SUM, or in a dense reduction also DPU_MIN, DPU_MAX or DPU_AVERAGE.
    uint32_t combine;
    // DPU_I32, DPU_F32 or another type, for a reduction.
    uint32_t element;
    // A rank, for DPU_REDUCE, DPU_BROADCAST and DPU_MERGE.
    uint32_t root;
    // For the others to post: 30 s by default, and 1,000 s at most.
    uint64_t deadline_ms;
    const void *input;
    // In bytes.
    size_t input_length;
    void *output;
    size_t output_capacity;
    void *context;
} dpu_collective;

#define DPU_COLLECTIVE_INIT {sizeof(dpu_collective), 0, 0, 0, 0, 0, NULL, 0, NULL, 0, NULL}

// Pad the key with zeros. One for which the node's table has no room comes more than once in the
// result, so add its counts up, and lend an output as long as all inputs together.
typedef struct dpu_key_count {
    uint8_t key[24];
    uint64_t count;
} dpu_key_count;

// Joins the tenant's group of this name, which has `size` members, as the one of `rank`, from 0.
// It does not wait for the others: the first collective does. A connection is in one group at
// most.
dpu_status dpu_join_group(dpu_connection *connection,
                          const char *name,
                          uint32_t rank,
                          uint32_t size);

// Leaves the group, as dpu_close does too. That breaks it for all members, and frees its name.
dpu_status dpu_leave_group(dpu_connection *connection);

// As dpu_call. A null pointer or an unknown constant is refused without the other members hearing
// of it, so leave the group after DPU_ERROR_ARGUMENT.
dpu_status dpu_collective_call(dpu_connection *connection,
                               const dpu_collective *collective,
                               size_t *length);

// The same without waiting, like dpu_async_post_req.
dpu_status dpu_collective_post(dpu_connection *connection, const dpu_collective *collective);

// ==== Regions and programs: see docs/regions.md and docs/programs.md =============================

enum {
    // Rights in a region.
    DPU_READ = 1,
    DPU_WRITE = 2,
    DPU_ATOMIC = 4,
    // Where a region of the node's own lies: in its SRAM, or behind its memory port.
    DPU_IN_SRAM = 1,
    DPU_IN_MEMORY = 2
};

typedef struct dpu_memory dpu_memory;

// The rights of one tenant. A null name means the owner's own.
typedef struct dpu_grant {
    const char *tenant;
    uint32_t rights;
} dpu_grant;

typedef struct dpu_region {
    // What requests and programs call it. One that is exported again has another.
    uint32_t number;
    uint32_t length;
    // This tenant's.
    uint32_t rights;
} dpu_region;

// A byte of a region.
typedef struct dpu_place {
    uint32_t region;
    uint32_t offset;
} dpu_place;

// Makes zeros that can be exported, at *bytes. The node changes them whenever a request says so.
dpu_status dpu_memory_new(size_t length, dpu_memory **memory, void **bytes);

// Its exports go on until they are withdrawn. Null is ignored.
void dpu_memory_free(dpu_memory *memory);

// Makes the memory the tenant's region of this name, until the connection ends. It takes one of the
// connection's credits. Unless a grant says otherwise, the tenant itself may read and write. `region`
// may be null, here and in the next three.
dpu_status dpu_export(dpu_connection *connection,
                      const char *name,
                      const dpu_memory *memory,
                      const dpu_grant *grants,
                      size_t grant_count,
                      dpu_region *region);

// Lets this connection serve reads of a region too, which another has exported with the same memory.
dpu_status dpu_add_path(dpu_connection *connection,
                        const char *name,
                        const dpu_memory *memory,
                        dpu_region *region);

// Makes a region of zeros in the node, which outlasts the connection.
dpu_status dpu_create_region(dpu_connection *connection,
                             const char *name,
                             uint32_t length,
                             uint32_t storage,
                             const dpu_grant *grants,
                             size_t grant_count,
                             dpu_region *region);

// Finds the tenant's own "NAME", or "TENANT/NAME" if it has a right in that.
dpu_status dpu_open_region(dpu_connection *connection, const char *name, dpu_region *region);

// Ends the tenant's region of this name, if there is one, and waits until nothing touches it.
dpu_status dpu_withdraw(dpu_connection *connection, const char *name);

// Copies between places that do not overlap. Unless `notify` is 0, it then notifies the destination.
dpu_status dpu_region_copy(dpu_connection *connection,
                           dpu_place from,
                           dpu_place to,
                           uint32_t length,
                           uint32_t notify);

dpu_status dpu_region_read(dpu_connection *connection,
                           dpu_place from,
                           void *bytes,
                           uint32_t length);

dpu_status dpu_region_write(dpu_connection *connection,
                            dpu_place to,
                            const void *bytes,
                            uint32_t length,
                            uint32_t notify);

// Waits until a region that this connection has exported has been notified, since the last wait.
dpu_status dpu_region_wait(dpu_connection *connection, uint32_t region);

// Loads the tenant's program of this name from the bytes of an eBPF object, and gives its number.
// `function` may be null if the object has only one.
dpu_status dpu_load_program(dpu_connection *connection,
                            const char *name,
                            const void *object,
                            size_t length,
                            const char *function,
                            uint32_t *program);

// It is no error if there is none.
dpu_status dpu_unload_program(dpu_connection *connection, const char *name);

// Runs a program with up to 192 bytes of arguments. If it returns 1 the status is DPU_ERROR_NOT_FOUND,
// and from 2 on DPU_ERROR_ACCELERATOR. *length is as in dpu_call.
dpu_status dpu_run_program(dpu_connection *connection,
                           uint32_t program,
                           const void *arguments,
                           size_t arguments_length,
                           void *output,
                           size_t capacity,
                           size_t *length);

// ==== Simulated nodes: see docs/simulated-node.md ================================================

// Gives the nanoseconds that have passed for a simulated node. From the first call on, simulated
// time stands still whenever a program has yet to post or to wait, for up to a quarter of a second.
dpu_status dpu_simulated_time(dpu_connection *connection, uint64_t *nanoseconds);

// Gives a counter of a simulated node, such as "retransmits".
dpu_status dpu_simulated_counter(dpu_connection *connection, const char *name, uint64_t *count);

#ifdef __cplusplus
}
#endif

#endif
