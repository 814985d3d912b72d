// Usage: frames WIRE HOST. Reads lines like `wire 0200…` up to an empty one, and sends each frame out
// of that side's device. Then prints, in the same form, all that the two devices have received.

#include <arpa/inet.h>
#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_BYTES = 2000, TAG_OFFSET = 12 };
static const char *const sides[] = {"wire", "host"};

static int open_device(const char *name) {
    int on = 1, room = 1 << 24, port = socket(AF_PACKET, SOCK_RAW, 0);
    struct sockaddr_ll device = {
        .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = if_nametoindex(name)};
    if (port < 0 || !device.sll_ifindex || bind(port, (struct sockaddr *)&device, sizeof device) ||
        setsockopt(port, SOL_PACKET, PACKET_AUXDATA, &on, sizeof on) ||
        setsockopt(port, SOL_PACKET, PACKET_IGNORE_OUTGOING, &on, sizeof on) ||
        setsockopt(port, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room))
        err(1, "%s", name);
    return port;
}

static void send_line(const int ports[2], const char *line) {
    uint8_t frame[MOST_BYTES];
    size_t length = 0;
    for (const char *hex = line + 5; length < sizeof frame && hex[0] > ' '; hex += 2)
        if (sscanf((char[]){hex[0], hex[1], 0}, "%hhx", &frame[length++]) != 1) errx(1, "not hex: %s", line);
    if (send(ports[line[0] == 'h'], frame, length, 0) < 0) err(1, "%s", line);
}

static void print_received(int port, const char *side) {
    for (;;) {
        uint8_t frame[MOST_BYTES];
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct tpacket_auxdata))];
        struct iovec part = {frame, sizeof frame};
        struct msghdr message = {
            .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
        ssize_t length = recvmsg(port, &message, MSG_DONTWAIT);
        if (length < 0) return;
        // Linux has taken the outermost tag out of the frame.
        struct tpacket_auxdata extra;
        memcpy(&extra, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof extra);
        printf("%s ", side);
        for (ssize_t at = 0; at < length; at++) {
            if (at == TAG_OFFSET && extra.tp_status & TP_STATUS_VLAN_VALID)
                printf("%04x%04x", extra.tp_vlan_tpid, extra.tp_vlan_tci);
            printf("%02x", frame[at]);
        }
        putchar('\n');
    }
}

int main(int count, char **arguments) {
    if (count != 3) errx(2, "usage: frames WIRE HOST");
    int ports[] = {open_device(arguments[1]), open_device(arguments[2])};
    char line[2 * MOST_BYTES + 8];
    while (fgets(line, sizeof line, stdin) && line[0] != '\n') send_line(ports, line);
    // The kernel may have left some work to a thread of its own.
    usleep(300000);
    for (int side = 0; side < 2; side++) print_received(ports[side], sides[side]);
}
