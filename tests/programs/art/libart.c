// A stand-in for ART's libart.so. It tells profilers of JIT code and dex files as ART does: through
// two linked lists under sequence locks, and a dex pc in the interpreter's unwind rules.
#define _GNU_SOURCE
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "art.h"

// 1 for Android 9 and 10, whose entries have no lock of their own.
#ifndef VERSION
#define VERSION 2
#endif

struct entry {
    struct entry *next, *previous;
    const void *file;
    uint64_t size, time;
#if VERSION == 2
    uint32_t lock;
#endif
};

struct descriptor {
    uint32_t version, action;
    struct entry *latest, *head;
    char magic[8];
    uint32_t flags, own_size, entry_size;
    _Atomic uint32_t lock;
    uint64_t time;
};

#define EMPTY {1, 0, 0, 0, {'A', 'n', 'd', 'r', 'o', 'i', 'd', '0' + VERSION}, 0, \
               sizeof(struct descriptor), sizeof(struct entry), 0, 1}
struct descriptor __jit_debug_descriptor = EMPTY, __dex_debug_descriptor = EMPTY;

// One body serves as the interpreter and as compiled code. It keeps no frame pointer, so only its
// unwind rules lead out of it. RULES are those of the copy; the interpreter's are directives.
#if defined(__aarch64__)
enum { MACHINE = EM_AARCH64, SP = 31, RETURN = 30 };
#define ENTER "stp x22, x30, [sp, #-16]!\n"
#define SAVED ".cfi_def_cfa_offset 16\n.cfi_offset 22, -16\n.cfi_offset 30, -8\n"
#define SET_PC "mov x22, x2\n"
#define DEX_REGISTERS(expression) "0, " expression ", 22"
#define WORK "1: subs x1, x1, #1\nb.ne 1b\ncbz x0, 2f\nblr x0\n2: ldp x22, x30, [sp], #16\n"
#define LEAVE "ret\n"
#define RULES 0x0c, SP, 0, 0x44, 0x0e, 16, 0x80 + 22, 4, 0x80 + 30, 2
#define LAST_RULES 0x02, 24, 0x0e, 0, 0xc0 + 22, 0xc0 + 30
#elif defined(__arm__)
enum { MACHINE = EM_ARM, SP = 13, RETURN = 14 };
#define ENTER "push {r4, lr}\n"
#define SAVED ".cfi_def_cfa_offset 8\n.cfi_offset 4, -8\n.cfi_offset 14, -4\n"
#define SET_PC "mov r4, r2\n"
#define DEX_REGISTERS(expression) "0, " expression ", 4"
#define WORK "1: subs r1, #1\nbne 1b\ncbz r0, 2f\nblx r0\n2:\n"
#define LEAVE "pop {r4, pc}\n"
#define RULES 0x0c, SP, 0, 0x42, 0x0e, 8, 0x80 + 4, 2, 0x80 + 14, 1
#define LAST_RULES 0
#else
enum { MACHINE = EM_X86_64, SP = 7, RETURN = 16 };
#define ENTER "push %rbx\n"
#define SAVED ".cfi_def_cfa_offset 16\n.cfi_offset 3, -16\n"
#define SET_PC "mov %rdx, %rbx\n"
#define DEX_REGISTERS(expression) "0, " expression ", 3"
#define WORK "1: dec %rsi\njnz 1b\ntest %rdi, %rdi\njz 2f\ncall *%rdi\n2: pop %rbx\n"
#define LEAVE "ret\n"
#define RULES 0x0c, SP, 8, 0x80 + RETURN, 2, 0x41, 0x0e, 16, 0x80 + 3, 4
#define LAST_RULES 0x02, 16, 0x0e, 8, 0xc0 + 3
#endif

#ifdef __arm__
#define MODE ".syntax unified\n.thumb\n.thumb_func\n"
enum { THUMB = 1 };
#else
#define MODE ""
enum { THUMB = 0 };
#endif

// DW_CFA_val_expression: push "DEX1", drop it, and take the register that holds the dex pc.
#define DEX_PC ".cfi_escape 0x16, " DEX_REGISTERS("9, 0x0c, 0x44, 0x45, 0x58, 0x31, 0x13, 0x92") ", 0\n"

__asm__(".text\n.balign 4\n.globl ExecuteNterpImpl\n.type ExecuteNterpImpl, %function\n" MODE
        "ExecuteNterpImpl:\n.cfi_startproc\n.cfi_remember_state\n" ENTER SAVED SET_PC DEX_PC WORK
#ifndef __arm__
        ".cfi_restore_state\n"
#endif
        LEAVE ".cfi_endproc\n.size ExecuteNterpImpl, . - ExecuteNterpImpl\n"
        ".balign 4\ncompiled_start:\n" ENTER SET_PC WORK LEAVE "compiled_end:\n");
extern const char compiled_start[] __attribute__((visibility("hidden")));
extern const char compiled_end[] __attribute__((visibility("hidden")));

static uint64_t next_time(const struct descriptor *list) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t time = now.tv_sec * 1000000000ull + now.tv_nsec;
    return time > list->time ? time : list->time + 1;
}

// The app's entries go first in the list, and the zygote's last.
static struct entry *publish(struct descriptor *list, const void *file, size_t size, int is_last) {
    struct entry *entry = calloc(1, sizeof *entry), **link = &list->head;
    *entry = (struct entry){.file = file, .size = size, .time = file ? next_time(list) : 0};
    for (; is_last && *link; link = &(*link)->next) entry->previous = *link;
    list->lock++;
    if ((entry->next = *link)) entry->next->previous = entry;
    *link = list->latest = entry;
    list->action = 1;
    list->time = file ? entry->time : list->time;
    list->lock++;
    return entry;
}

static void withdraw(struct descriptor *list, struct entry *entry) {
    list->lock++;
    if (entry->next) entry->next->previous = entry->previous;
    *(entry->previous ? &entry->previous->next : &list->head) = entry->next;
    list->latest = entry;
    list->action = 2;
    list->time = next_time(list);
    list->lock++;
#if VERSION == 2
    entry->lock++;
#endif
    entry->file = NULL;
}

void art_load_dex(const void *dex, size_t size) {
    publish(&__dex_debug_descriptor, dex, size, 0);
}

// An ELF file that describes one method, and does not hold its code.
struct image {
    ElfW(Ehdr) header;
    ElfW(Shdr) sections[8];
    ElfW(Sym) symbols[2];
    struct __attribute__((packed)) {
        uint32_t cie_size, cie_id;
        uint8_t cie[8];
        uint32_t size, cie_offset;
        uintptr_t start, length;
        uint8_t rules[24];
    } frame;
    char strings[128];
    // Under --generate-debug-info: one unit, all of whose code is on one line.
    uint8_t abbreviations[12];
    struct __attribute__((packed)) {
        uint32_t size;
        uint8_t header[8];
        uintptr_t start;
        uint32_t length, lines;
    } unit;
    struct __attribute__((packed)) {
        uint32_t size;
        uint16_t version;
        uint32_t header_size;
        char header[40];
        uint8_t set_address[3];
        uintptr_t start;
        uint8_t program[8];
    } lines;
};

// 1 for the JIT of an app that was started with debug.generate-debug-info.
#ifndef LINES
#define LINES 0
#endif

static void describe(struct image *image, const char *name, uintptr_t code, size_t size) {
    static const char names[] = "\0.text\0.symtab\0.strtab\0.debug_frame"
                                "\0.debug_abbrev\0.debug_info\0.debug_line";
#define PLACE(field) .sh_offset = offsetof(struct image, field), .sh_size = sizeof image->field
    *image = (struct image){
        .header = {{0x7f, 'E', 'L', 'F', sizeof code / 4, ELFDATA2LSB, EV_CURRENT},
                   ET_DYN, MACHINE, EV_CURRENT, .e_shoff = offsetof(struct image, sections),
                   .e_ehsize = sizeof image->header, .e_phentsize = sizeof(ElfW(Phdr)),
                   .e_shentsize = sizeof(ElfW(Shdr)), .e_shnum = LINES ? 8 : 5, .e_shstrndx = 3},
        .sections = {{0},
                     {1, SHT_NOBITS, SHF_ALLOC | SHF_EXECINSTR, code, .sh_size = size},
                     {7, SHT_SYMTAB, PLACE(symbols), 3, 1, .sh_entsize = sizeof(ElfW(Sym))},
                     {15, SHT_STRTAB, PLACE(strings)},
                     {23, SHT_PROGBITS, PLACE(frame)},
                     {36, SHT_PROGBITS, PLACE(abbreviations)},
                     {50, SHT_PROGBITS, PLACE(unit)},
                     {62, SHT_PROGBITS, PLACE(lines)}},
        .symbols = {{0}, {.st_name = sizeof names, .st_value = code + THUMB, .st_size = size,
                          .st_info = STB_GLOBAL << 4 | STT_FUNC, .st_shndx = 1}},
        .frame = {12, -1, {1, 0, 1, 0x7c, RETURN}, sizeof image->frame - 20, 0, code, size,
                  {RULES, LAST_RULES}},
        // DW_TAG_compile_unit, with DW_AT_low_pc, DW_AT_high_pc and DW_AT_stmt_list.
        .abbreviations = {1, 0x11, 0, 0x11, 0x01, 0x12, 0x06, 0x10, 0x17},
        .unit = {sizeof image->unit - 4, {4, 0, 0, 0, 0, 0, sizeof code, 1}, code, size},
        // Line 1 + 49, a row, and the end of the sequence after the code.
        .lines = {sizeof image->lines - 4, 3, sizeof image->lines.header,
                  "\1\1\0\1\12\0\1\1\1\1\0\0\0\1" "com/example\0\0" "App.java\0\1\0\0",
                  {0, 1 + sizeof code, 2}, code, {3, 49, 1, 2, size, 0, 1, 1}},
    };
    memcpy(image->strings, names, sizeof names);
    strcpy(image->strings + sizeof names, name);
}

enum { SLOTS = 16, SLOT_SIZE = 256, HALF = 1 << 16 };

// A code cache is a memfd. Its data is in the first half, and its code in the second, which is
// written through a view that cannot be run.
struct cache {
    char *readable, *writable;
    struct entry *entries[SLOTS];
    size_t images;
};

static void open_cache(struct cache *cache, const char *name) {
    int file = memfd_create(name, 0);
    if (ftruncate(file, 2 * HALF)) abort();
    cache->readable = mmap(NULL, 2 * HALF, PROT_READ, MAP_SHARED, file, 0);
    cache->writable = mmap(NULL, 2 * HALF, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mprotect(cache->readable + HALF, HALF, PROT_READ | PROT_EXEC)) abort();
}

Method *art_compile(const char *name, int slot, int in_zygote) {
    static struct cache caches[2];
    struct cache *cache = &caches[in_zygote];
    struct descriptor *list = &__jit_debug_descriptor;
    if (!cache->readable) {
        open_cache(cache, in_zygote ? "jit-zygote-cache" : "jit-cache");
        // Two empty entries part the app's from the zygote's.
        for (int i = 0; i < 2 * in_zygote; i++) publish(list, NULL, 0, 1);
    }
    if (cache->entries[slot]) withdraw(list, cache->entries[slot]);
    size_t size = compiled_end - compiled_start, place = HALF + slot * SLOT_SIZE;
    char *code = cache->readable + place;
    memcpy(cache->writable + place, compiled_start, size);
    __builtin___clear_cache(code, code + size);
    size_t image = cache->images++ % (HALF / sizeof(struct image)) * sizeof(struct image);
    describe((struct image *)(cache->writable + image), name, (uintptr_t)code, size);
    cache->entries[slot] = publish(list, cache->readable + image, sizeof(struct image), in_zygote);
    return (Method *)(code + THUMB);
}
