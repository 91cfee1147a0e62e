// Prints a recording through libsimpleperf_report, declared as the NDK's scripts declare it.
// Usage: report_lib_client FILE [FILTER_WORD]...

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct {
    uint64_t ip;
    uint32_t pid, tid;
    const char *comm;
    uint64_t time;
    uint32_t in_kernel, cpu;
    uint64_t period;
} Sample;
typedef struct { uint64_t start, end, pgoff; } Mapping;
typedef struct {
    const char *dso;
    uint64_t vaddr;
    const char *name;
    uint64_t start, len;
    Mapping *mapping;
} Symbol;
typedef struct { uint64_t ip; Symbol symbol; } Caller;
typedef struct { uint32_t count; Caller *callers; } Chain;
typedef struct { const char *name; } Event;
typedef struct { const char *data; uint32_t size; } Feature;
typedef struct { int pid, tid; const char *comm; } Thread;
typedef struct { int type, isa; uint64_t start, end; } Element;
typedef struct { const char *path; uint64_t offset; } FileAddress;

void *CreateReportLib(void);
void DestroyReportLib(void *);
bool SetRecordFile(void *, const char *);
bool SetSampleFilter(void *, char **, int);
bool RemoveMethod(void *, const char *);
Sample *GetNextSample(void *);
Event *GetEventOfCurrentSample(void *);
Symbol *GetSymbolOfCurrentSample(void *);
Chain *GetCallChainOfCurrentSample(void *);
Feature *GetFeatureSection(void *, const char *);
Thread GetThread(void *, int);
Symbol *ReadSymbolsForPath(void *, const char *);
void SetETMCallback(void *, void (*)(uint8_t, const Element *));
FileAddress ConvertETMAddressToVaddrInFile(void *, uint8_t, uint64_t);

static void *lib;

static void print_range(uint8_t id, const Element *element) {
    if (element->type != 5) return;
    FileAddress start = ConvertETMAddressToVaddrInFile(lib, id, element->start);
    printf("range %x %s %" PRIx64 " %" PRIu64 "\n", id, start.path, start.offset, element->end - element->start);
}

int main(int argc, char **argv) {
    lib = CreateReportLib();
    SetETMCallback(lib, print_range);
    if (GetNextSample(NULL) || SetRecordFile(lib, NULL) || GetSymbolOfCurrentSample(lib)) return 3;
    if (!SetRecordFile(lib, argv[1]) || !SetSampleFilter(lib, argv + 2, argc - 2)) return 1;
    printf("meta %s\n", GetFeatureSection(lib, "meta_info")->data);

    const char *first_name = NULL, *dso = NULL;
    for (Sample *sample; (sample = GetNextSample(lib));) {
        Symbol *symbol = GetSymbolOfCurrentSample(lib);
        printf("%s %u/%u %" PRIu64 " %s %" PRIx64 " %s %" PRIx64 "+%" PRIx64 " in %" PRIx64, sample->comm,
               sample->pid, sample->tid, sample->period, GetEventOfCurrentSample(lib)->name, sample->ip,
               symbol->name, symbol->start, symbol->len, symbol->mapping->start);
        Chain *chain = GetCallChainOfCurrentSample(lib);
        for (uint32_t i = 0; i < chain->count; i++) {
            printf(" < %" PRIx64 " %s", chain->callers[i].ip, chain->callers[i].symbol.name);
        }
        printf("\n");
        if (!first_name) first_name = symbol->name, dso = symbol->dso;
    }
    if (!first_name) return 0;
    if (RemoveMethod(lib, "too late")) return 3;
    printf("first %s; thread 101 %s; thread 7 %d; symbols", first_name, GetThread(lib, 101).comm,
           GetThread(lib, 7).pid);
    for (Symbol *symbol = ReadSymbolsForPath(lib, dso); symbol->name; symbol++) printf(" %s", symbol->name);
    printf("\n");
    DestroyReportLib(lib);

    // Closing must not wait for the samples that nobody asked for.
    lib = CreateReportLib();
    if (!SetRecordFile(lib, argv[1]) || !GetNextSample(lib)) return 3;
    DestroyReportLib(lib);
    return 0;
}
