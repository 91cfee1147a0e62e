// The entry point of a program for bionic, in place of the NDK's.
int main();
void __libc_init(void *arguments, void *unused, int (*main)(), void *constructors);

__attribute__((used)) static void _start_main(void *arguments) {
    static void *no_constructors[8];
    __libc_init(arguments, 0, main, no_constructors);
    __builtin_trap();
}

// As on Android, a return address of zero ends the stack.
__asm__(".text\n.globl _start\n.type _start, %function\n_start:\n"
        "mov x29, #0\nmov x30, #0\nmov x0, sp\nb _start_main\n.size _start, . - _start");
