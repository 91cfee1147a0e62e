// Counts the different words in a made-up text, slowly. docs/guide/tutorial.md finds out why.
#include <stdio.h>
#include <string.h>

#define SLOTS 65536

static struct entry {
    char word[8];
    int count;
} table[SLOTS];

static unsigned first_slot(const char *word) {
    unsigned hash = 0;
#ifdef HASHED
    for (const char *letter = word; *letter; letter++) hash = hash * 7919 + *letter;
#else
    for (const char *letter = word; *letter; letter++) hash += *letter;
#endif
    return hash % SLOTS;
}

static struct entry *find(const char word[8]) {
    unsigned slot = first_slot(word);
    while (table[slot].count && memcmp(table[slot].word, word, 8)) slot = (slot + 1) % SLOTS;
    return &table[slot];
}

// Returns whether the word is new.
__attribute__((noinline)) int add_word(const char word[8]) {
    struct entry *entry = find(word);
    memcpy(entry->word, word, 8);
    return entry->count++ == 0;
}

__attribute__((noinline)) void next_word(char word[8]) {
    static unsigned long long state;
    for (int i = 0; i < 3; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        word[i] = 'a' + (state >> 33) % 16;
    }
}

int main(void) {
    int different = 0;
    for (int i = 0; i < 1000000; i++) {
        char word[8] = "";
        next_word(word);
        different += add_word(word);
    }
    printf("%d different words\n", different);
    return 0;
}
