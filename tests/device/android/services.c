// Stand-ins for Android's properties and its log, chosen by the name that this is run under:
// `android-services` is init's property service and logd, and `getprop` and `setprop` its clients.
// The area and both sockets are as bionic and liblog expect them, so Android's binaries work too.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define AREA "/dev/__properties__"
#define PROPERTY_SOCKET "/dev/socket/property_service"
enum { AREA_SIZE = 128 << 10, VALUE_SIZE = 92, SET_PROPERTY = 0x20001, DENIED = 0x18, SHELL = 2000 };

// A trie of the names' parts, with each level a binary tree. Links are offsets into `data`.
struct node { uint32_t length, property, left, right, children; char name[]; };
struct property { uint32_t serial; char value[VALUE_SIZE], name[]; };
static struct { uint32_t used, serial, magic, version, reserved[28]; char data[]; } *area;

static void *at(uint32_t offset) { return area->data + offset; }

static uint32_t allocate(size_t size) {
    uint32_t offset = area->used;
    area->used += (size + 3) & ~3;
    return offset;
}

static struct property *find(const char *name, int may_add) {
    struct node *node = at(0);
    for (const char *part = name; *part; part += *part == '.') {
        uint32_t length = strcspn(part, "."), *link = &node->children;
        for (int order = 1; order; link = order < 0 ? &node->left : &node->right) {
            if (!*link && !may_add) return NULL;
            if (!*link) {
                uint32_t offset = allocate(sizeof *node + length + 1);
                node = at(offset);
                memcpy(node->name, part, node->length = length);
                *link = offset;
            }
            node = at(*link);
            order = length != node->length ? (int)(length - node->length) : strncmp(part, node->name, length);
        }
        part += length;
    }
    if (!node->property && may_add) {
        uint32_t offset = allocate(sizeof(struct property) + strlen(name) + 1);
        strcpy(((struct property *)at(offset))->name, name);
        node->property = offset;
    }
    return node->property ? at(node->property) : NULL;
}

static const char *get(const char *name, const char *otherwise) {
    struct property *property = find(name, 0);
    return property && *property->value ? property->value : otherwise;
}

static void write_sysctl(const char *name, const char *value) {
    char path[96];
    snprintf(path, sizeof path, "/proc/sys/kernel/%s", name);
    int file = open(path, O_WRONLY);
    dprintf(file, "%s", value);
    close(file);
}

// With the triggers of init.rc for a kernel that has no SELinux hooks for perf events.
static void set(const char *name, const char *value) {
    struct property *property = find(name, 1);
    strcpy(property->value, value);
    property->serial = strlen(value) << 24 | ((property->serial + 2) & 0xfffe);
    if (strcmp(name, "security.perf_harden")) return;
    // In place of Android 16's policy, which leaves the kernel to the system's simpleperf.
    int hides_kernel = atoi(get("ro.build.version.sdk", "0")) >= 36;
    write_sysctl("perf_event_paranoid", *value != '0' ? "3" : hides_kernel ? "2" : "1");
    if (*value != '0') return;
    write_sysctl("perf_cpu_time_max_percent", get("debug.perf_cpu_time_max_percent", "25"));
    write_sysctl("perf_event_max_sample_rate", get("debug.perf_event_max_sample_rate", "100000"));
    write_sysctl("perf_event_mlock_kb", get("debug.perf_event_mlock_kb", "516"));
}

// In place of SELinux. Unlike on a phone, root may change `ro.` properties, to play other versions.
static int may_set(uid_t user, const char *name) {
    const char *for_shell[] = {"debug.", "log.", "security.perf_harden", "persist.simpleperf.profile_app_"};
    for (int i = 0; i < 4; i++)
        if (user == SHELL && !strncmp(name, for_shell[i], strlen(for_shell[i]))) return 1;
    return user == 0;
}

static int receive_string(int client, char *text, uint32_t room) {
    uint32_t length;
    if (recv(client, &length, 4, MSG_WAITALL) != 4 || length >= room) return 0;
    text[length] = 0;
    return !length || recv(client, text, length, MSG_WAITALL) == (ssize_t)length;
}

static void serve_property(int client) {
    struct ucred peer;
    uint32_t command, result = DENIED;
    char name[256], value[VALUE_SIZE];
    getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    if (recv(client, &command, 4, MSG_WAITALL) == 4 && command == SET_PROPERTY &&
        receive_string(client, name, sizeof name) && receive_string(client, value, sizeof value) &&
        may_set(peer.uid, name)) {
        set(name, value);
        result = 0;
    }
    send(client, &result, 4, MSG_NOSIGNAL);
    close(client);
}

// A message is a buffer's id, a tid and a time in 11 bytes, a priority, a tag and the text.
static void serve_log(int socket, int log) {
    char message[8192] = {0}, *tag = message + 12;
    if (recv(socket, message, sizeof message - 2, 0) > 12 && message[0] == 0)
        dprintf(log, "%c %s: %s\n", "??VDIWEF"[message[11] & 7], tag, tag + strlen(tag) + 1);
}

static int serve_at(struct sockaddr_un address, int type) {
    int server = socket(AF_UNIX, type, 0);
    if (bind(server, (void *)&address, sizeof address)) err(1, "%s", address.sun_path);
    chmod(address.sun_path, 0666);
    if (type == SOCK_STREAM) listen(server, 8);
    return server;
}

// Takes the first properties as NAME=VALUE, and prints the pid of the process that goes on.
static int serve(char **settings) {
    int file = open(AREA, O_RDWR | O_CREAT | O_EXCL, 0444);
    if (ftruncate(file, AREA_SIZE)) err(1, AREA);
    area = mmap(NULL, AREA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    area->magic = 0x504f5250, area->version = 0xfc6ed0ab;
    allocate(sizeof(struct node) + VALUE_SIZE);
    for (; *settings; settings++) {
        char *value = *settings, *name = strsep(&value, "=");
        set(name, value);
    }
    struct pollfd sockets[] = {
        {serve_at((struct sockaddr_un){AF_UNIX, PROPERTY_SOCKET}, SOCK_STREAM), POLLIN, 0},
        {serve_at((struct sockaddr_un){AF_UNIX, "/dev/socket/logdw"}, SOCK_DGRAM), POLLIN, 0},
    };
    int log = open("/data/android/log", O_WRONLY | O_APPEND), child = fork();
    if (child) return printf("%d\n", child) < 0;
    setsid();
    for (int fd = 0; fd < 3; fd++) dup2(open("/dev/null", O_RDWR), fd);
    while (poll(sockets, 2, -1) > 0) {
        if (sockets[1].revents) serve_log(sockets[1].fd, log);
        else serve_property(accept(sockets[0].fd, NULL, NULL));
    }
    return 1;
}

static void print_all(uint32_t offset) {
    if (!offset) return;
    struct node *node = at(offset);
    struct property *property = at(node->property);
    print_all(node->left);
    if (node->property) printf("[%s]: [%s]\n", property->name, property->value);
    print_all(node->children);
    print_all(node->right);
}

static int getprop(int count, char **words) {
    area = mmap(NULL, AREA_SIZE, PROT_READ, MAP_SHARED, open(AREA, O_RDONLY), 0);
    if (area == MAP_FAILED) err(1, AREA);
    if (count == 1) print_all(((struct node *)at(0))->children);
    else puts(get(words[1], count > 2 ? words[2] : ""));
    return 0;
}

static int setprop(int count, char **words) {
    if (count != 3) errx(1, "usage: setprop NAME VALUE");
    if (strlen(words[2]) >= VALUE_SIZE) errx(1, "Value '%s' is too long", words[2]);
    struct sockaddr_un address = {AF_UNIX, PROPERTY_SOCKET};
    int service = socket(AF_UNIX, SOCK_STREAM, 0);
    uint32_t result = DENIED;
    if (connect(service, (void *)&address, sizeof address)) err(1, PROPERTY_SOCKET);
    send(service, &(uint32_t){SET_PROPERTY}, 4, 0);
    for (int i = 1; i < 3; i++) {
        send(service, &(uint32_t){strlen(words[i])}, 4, 0);
        send(service, words[i], strlen(words[i]), MSG_NOSIGNAL);
    }
    recv(service, &result, 4, MSG_WAITALL);
    if (result) errx(1, "Failed to set property '%s' to '%s'.", words[1], words[2]);
    return 0;
}

int main(int count, char **words) {
    if (!strcmp(program_invocation_short_name, "getprop")) return getprop(count, words);
    if (!strcmp(program_invocation_short_name, "setprop")) return setprop(count, words);
    return serve(words + 1);
}
