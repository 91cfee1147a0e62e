// A library whose `work` spends its time in a function named by -DNAME. It needs no relocation.
__attribute__((noipa)) static void NAME(void) {
    for (int i = 0; i < 100000; i++) __asm__ volatile("");
}

void work(void) {
    NAME();
    __asm__ volatile("");
}
