// Runs one check of the node's verbs through libibverbs.

#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "checks.h"

static _Noreturn void usage(void) {
    fprintf(stderr,
            "Usage: verbs CHECK [OPTION...]\n"
            "  --node-qp N, --node-psn N  the node's QP, bound to echo (0x12), and its first PSN (0)\n"
            "  --rkey N, --address N      its region, of %d bytes or more (0x21b, 0)\n"
            "  --psn N, --mtu N           this side's first PSN (0), and the path's MTU (1024)\n"
            "  --lossy                    resend datagrams, and keep the QP until told\n"
            "Checks:\n",
            REGION_BYTES);
    for (const struct check *check = CHECKS; check->name; check++)
        fprintf(stderr, "  %-26s %s\n", check->name, check->summary);
    exit(2);
}

static uint64_t number(const char *text, int bits) {
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 0);
    if (errno || end == text || *end || value > UINT64_MAX >> (64 - bits))
        errx(2, "%s is not a number of %d bits", text, bits);
    return value;
}

static struct options parse_options(int argc, char **argv) {
    static const struct option known[] = {
        {"node-qp", required_argument, NULL, 'q'}, {"node-psn", required_argument, NULL, 'n'},
        {"rkey", required_argument, NULL, 'r'},    {"address", required_argument, NULL, 'a'},
        {"psn", required_argument, NULL, 'p'},     {"mtu", required_argument, NULL, 'm'},
        {"lossy", no_argument, NULL, 'l'},         {0},
    };
    struct options options = {.node_qp = 0x12, .rkey = 0x21b, .mtu = 1024};
    for (int key; (key = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        switch (key) {
        case 'q': options.node_qp = number(optarg, 24); break;
        case 'n': options.node_psn = number(optarg, 24); break;
        case 'r': options.rkey = number(optarg, 32); break;
        case 'a': options.address = number(optarg, 64); break;
        case 'p': options.psn = number(optarg, 24); break;
        case 'm': options.mtu = number(optarg, 32); break;
        case 'l': options.is_lossy = true; break;
        default: usage();
        }
    }
    if (options.mtu < 256 || options.mtu > 4096 || __builtin_popcount(options.mtu) != 1)
        errx(2, "the MTU must be 256, 512, 1024, 2048 or 4096");
    return options;
}

static void prompt(const char *request) {
    printf("# %s, then press Enter.\n", request);
    fflush(stdout);
    for (int key = 0; key != '\n' && key != EOF;) key = getchar();
}

// Prints this side as keys of a --setup file, and waits until the node has them.
static void introduce(const struct connection *connection) {
    printf("peer_qp = %#x\nrecv_psn = %#x\n", connection->qp->qp_num, connection->options.psn);
    if (connection->qp->qp_type == IBV_QPT_RC)
        printf("peer_address = %p\npeer_rkey = %#x\npeer_length = %zu\n", connection->shared->addr,
               connection->shared->rkey, connection->shared->length);
    prompt("Set the node up");
}

int main(int argc, char **argv) {
    struct options options = parse_options(argc, argv);
    if (optind != argc - 1) usage();
    const struct check *check = CHECKS;
    while (check->name && strcmp(check->name, argv[optind])) check++;
    if (!check->name) usage();

    // Each check has its own data, so that what one leaves in the node cannot pass another.
    srandom(options.psn + 1 + (check - CHECKS));
    struct connection connection = create_connection(options, check->type);
    introduce(&connection);
    connect_to_node(&connection);
    check->run(&connection);
    // If this side's last ACK was lost, the node sends again and needs a QP that answers.
    if (options.is_lossy) prompt("Close the node's QP");
    printf("%s: passed\n", check->name);
}
