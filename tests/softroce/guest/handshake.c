// Plays the server's half of the TCP handshake of ibv_rc_pingpong and ibv_ud_pingpong, on the
// guest's loopback, because the node has no TCP. All RDMA traffic then goes to the node.

#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PINGPONG_PORT = 18515 };

// Each side sends "LID:QPN:PSN:GID" in hexadecimal, and a zero byte.
enum { MESSAGE_BYTES = 4 + 1 + 6 + 1 + 6 + 1 + 32 + 1 };
static const char NODE_GID[] = "00000000000000000000ffffc0000201";

static int listen_on_loopback(void) {
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(PINGPONG_PORT),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    // A client that never comes must not hold the shell for ever.
    struct timeval patience = {.tv_sec = 30};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), yes = 1;
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) ||
        setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) ||
        bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1))
        err(1, "cannot listen on port %d", PINGPONG_PORT);
    return listener;
}

// Prints the client's side as keys of a --setup file, and waits until the node has them.
static void hear(int client) {
    char message[MESSAGE_BYTES + 1] = "";
    unsigned qp, psn;
    if (recv(client, message, MESSAGE_BYTES, MSG_WAITALL) != MESSAGE_BYTES ||
        sscanf(message, "%*x:%x:%x:", &qp, &psn) != 2)
        errx(1, "the client sent no address");
    printf("peer_qp = %#x\nrecv_psn = %#x\n# Set the node up, then press Enter.\n", qp, psn);
    fflush(stdout);
    for (int key = 0; key != '\n' && key != EOF;) key = getchar();
}

static void answer(int client, unsigned qp, unsigned psn) {
    char message[MESSAGE_BYTES];
    snprintf(message, sizeof message, "0000:%06x:%06x:%s", qp & 0xffffff, psn & 0xffffff, NODE_GID);
    if (send(client, message, sizeof message, 0) != sizeof message) err(1, "cannot answer");
}

int main(int argc, char **argv) {
    if (argc < 4) errx(2, "usage: handshake NODE_QP NODE_PSN PINGPONG [ARGUMENT...]");
    int listener = listen_on_loopback();
    pid_t pingpong = fork();
    if (pingpong == 0) execvp(argv[3], &argv[3]);
    if (pingpong <= 0) err(1, "cannot run %s", argv[3]);

    int client = accept(listener, NULL, NULL);
    if (client < 0) err(1, "%s did not connect to 127.0.0.1", argv[3]);
    hear(client);
    answer(client, strtoul(argv[1], NULL, 0), strtoul(argv[2], NULL, 0));

    int status;
    if (waitpid(pingpong, &status, 0) < 0) err(1, "cannot wait for %s", argv[3]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
