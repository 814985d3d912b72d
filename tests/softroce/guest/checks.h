// What `verbs` can check. A check returns only if every byte was right.

#pragma once

#include "connection.h"

// How much of the node's region the checks use.
enum { REGION_BYTES = 16 * 1024 };

struct check {
    const char *name, *summary;
    enum ibv_qp_type type;
    void (*run)(struct connection *connection);
};

// Ends with an entry that has no name.
extern const struct check CHECKS[];
