//! The SELinux denials that a test may cause.

/// What a line of the audit log must all contain, and why it is there.
const LISTED: &[(&[&str], &str)] = &[
    (&["scontext=u:r:adbd:"], "Debian's adbd is not the one that the policy was written for"),
    (&["scontext=u:r:init:"], "the guest's root is a ramdisk"),
    (&["comm=\"swapoff\""], "bionic's crash handler, in the check that a seccomp filter kills"),
    (&["comm=\"cmp\""], "each test provokes one, to mark its end"),
    (
        &["{ getattr }", "scontext=u:r:simpleperf_app_runner:", "tclass=fifo_file"],
        "the runner's printf looks at its output, which Android 16 allows",
    ),
    (
        &["scontext=u:r:simpleperf:", "proc_kallsyms"],
        "the system's simpleperf tries to name the kernel",
    ),
    (&["scontext=u:r:simpleperf:", "kptr_restrict"], "the same"),
    (&["scontext=u:r:simpleperf:", "sysfs_kernel_notes"], "the same"),
    (
        &["scontext=u:r:shell:", "name=\"id\"", "debugfs_tracing_debug"],
        "`list` and `api-prepare` can tell only by trying which tracepoints the shell may use",
    ),
    (&["{ kernel }", "tclass=perf_event"], "only trying tells whether the kernel may be measured"),
];

pub fn unlisted(log: &str) -> Vec<&str> {
    let is_listed =
        |line: &&str| LISTED.iter().any(|(parts, _)| parts.iter().all(|it| line.contains(it)));
    log.lines().filter(|line| line.contains("avc:  denied") && !is_listed(line)).collect()
}
