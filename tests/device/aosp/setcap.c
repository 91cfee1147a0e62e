// Usage: setcap PROGRAM... Gives each CAP_SETUID and CAP_SETGID, which an unpacked image has lost.
#include <err.h>
#include <linux/capability.h>
#include <sys/xattr.h>

int main(int count, char **words) {
    struct vfs_cap_data data = {VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE, {{1 << CAP_SETUID | 1 << CAP_SETGID}}};
    while (*++words)
        if (setxattr(*words, "security.capability", &data, sizeof data, 0)) err(1, "%s", *words);
    return 0;
}
