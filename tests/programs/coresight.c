// Stands in for the kernel's CoreSight driver, when preloaded. In the current folder, `cs_etm` is
// its part of sysfs, and `driver.log` gets what it is asked. Each time that the event of CPU 0 is
// stopped, it hands over the file `trace`, as run by process 0x7000000 from the program $TRACED.
// After five times it makes the file `done`.

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum { PMU_TYPE = 77, PID = 0x7000000, BLOCKS = 5, MEMORY_SIZE = 64 << 20 };

static struct event {
    ino_t inode;
    int cpu, is_on;
    struct perf_event_mmap_page *page;
} events[4096];
static int event_count, blocks;

static void note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    FILE *log = fopen("driver.log", "a");
    vfprintf(log, format, arguments);
    fclose(log);
}

static const char *redirect(const char *path) {
    static const char devices[] = "/sys/bus/event_source/devices/";
    int is_ours = !strncmp(path, devices, strlen(devices)) &&
                  (strstr(path, "cs_etm") || strstr(path, "arm_spe"));
    return is_ours ? path + strlen(devices) : path;
}

int open64(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    return REAL(open64)(redirect(path), flags, va_arg(arguments, int));
}

DIR *opendir(const char *path) { return REAL(opendir)(redirect(path)); }

static ino_t inode_of(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_ino : 0;
}

long syscall(long number, ...) {
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++) a[i] = va_arg(arguments, long);
    struct perf_event_attr *attr = (void *)a[0];
    if (number != SYS_perf_event_open || attr->type != PMU_TYPE) {
        return REAL(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    }
    uint64_t config3 = attr->size > 128 ? ((uint64_t *)attr)[16] : 0;
    note("open config %llx sink %llx threshold %lu\n", attr->config, attr->config2, config3);
    int fd = memfd_create("event", MFD_CLOEXEC);
    if (ftruncate(fd, MEMORY_SIZE)) return -1;
    void *page = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    events[event_count++] = (struct event){inode_of(fd), (int)a[2], attr->enable_on_exec, page};
    return fd;
}

// So few records are written that they never wrap.
static void put_record(struct perf_event_mmap_page *page, uint32_t type, const void *body, size_t size) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    // The thread, time, id and CPU.
    uint64_t trailer[] = {PID * 0x100000001ull, now.tv_sec * 1000000000ull + now.tv_nsec, 1, 0};
    struct perf_event_header header = {type, PERF_RECORD_MISC_USER, 8 + size + sizeof(trailer)};
    char *start = (char *)page + getpagesize() + page->data_head;
    memcpy(mempcpy(mempcpy(start, &header, 8), body, size), trailer, sizeof(trailer));
    __atomic_store_n(&page->data_head, page->data_head + header.size, __ATOMIC_RELEASE);
}

static void hand_over(struct perf_event_mmap_page *page) {
    static char trace[1 << 16];
    FILE *file = fopen("trace", "r");
    uint64_t size = fread(trace, 1, sizeof(trace), file), head = page->aux_head;
    fclose(file);
    if (head + size - __atomic_load_n(&page->aux_tail, __ATOMIC_ACQUIRE) > page->aux_size) return;
    if (blocks == 0) {
        struct { uint32_t pid, tid; uint64_t start, len, offset; char path[256]; } mapping = {
            PID, PID, 0x400000, 1 << 20, 0, ""};
        strcpy(mapping.path, getenv("TRACED"));
        put_record(page, PERF_RECORD_MMAP, &mapping, sizeof(mapping));
    }
    if (++blocks == BLOCKS) put_record(page, PERF_RECORD_EXIT, (uint32_t[6]){PID, 1, PID, 1}, 24);
    for (uint64_t i = 0; i < size; i++) ((char *)page)[page->aux_offset + (head + i) % page->aux_size] = trace[i];
    __atomic_store_n(&page->aux_head, head + size, __ATOMIC_RELEASE);
    put_record(page, PERF_RECORD_AUX, (uint64_t[]){head, size, 0}, 24);
    if (blocks == BLOCKS) fclose(fopen("done", "w"));
}

int ioctl(int fd, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    struct event *event = events;
    while (event < events + event_count && event->inode != inode_of(fd)) event++;
    if (event == events + event_count) return REAL(ioctl)(fd, request, argument);

    switch (request) {
    case PERF_EVENT_IOC_ID: *(uint64_t *)argument = event - events + 1; return 0;
    case PERF_EVENT_IOC_SET_FILTER: note("%s\n", argument); return 0;
    case PERF_EVENT_IOC_ENABLE: event->is_on = 1; return 0;
    case PERF_EVENT_IOC_DISABLE:
        if (event->is_on && event->cpu == 0 && blocks < BLOCKS) hand_over(event->page);
        event->is_on = 0;
        return 0;
    // As the kernel does, refuse to point an event that has a ring at another.
    case PERF_EVENT_IOC_SET_OUTPUT: if (event->page->aux_size == 0) return 0;
    }
    errno = EINVAL;
    return -1;
}
