//! Naming a place by the program's own code, and not by the lock or scheduler that it went into.

use rustc_hash::FxHashMap;

use super::findings::{Site, WokenBy};
use crate::profile::{FrameId, FunctionId, StackId, Stacks, Tables};

/// How the files of runtimes begin.
const RUNTIME_FILES: &str = "libc. libc- ld-musl libpthread libc++ libstdc++ libart libopenjdk \
    libjvm libbinder libhwbinder [vdso] [uprobes]";

/// How their functions begin, for those that are linked in or are Java's.
const RUNTIME_FUNCTIONS: &str = "std:: <std:: core:: __gthread __pthread __lll __libc __futex \
    __GI_ __new_sem __clock_nanosleep __nanosleep __syscall __timedwait __wait pthread_ futex_ \
    sem_ epoll_ runtime. sync. parking_lot art_ java.lang.Object. java.lang.Thread.sleep \
    java.lang.Thread.join java.util.concurrent.locks. sun.misc.Unsafe. jdk.internal.misc.Unsafe.";

const SYSTEM_CALLS: &str = "syscall read write pread pwrite fsync fdatasync poll ppoll select \
    sleep usleep nanosleep clock_nanosleep recv recvmsg send sendmsg accept ioctl waitpid";

/// A [`Site`] as handles.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    pub call: Option<FunctionId>,
    /// One of [`Sites::paths`].
    pub path: StackId,
}

pub struct Sites<'a> {
    tables: &'a Tables,
    pub paths: Stacks<FunctionId>,
    places: FxHashMap<StackId, Place>,
}

impl<'a> Sites<'a> {
    pub fn new(tables: &'a Tables) -> Sites<'a> {
        Sites { tables, paths: Stacks::default(), places: FxHashMap::default() }
    }

    pub fn place(&mut self, stack: StackId) -> Place {
        let Sites { tables, paths, places } = self;
        *places.entry(stack).or_insert_with(|| {
            let frames = Vec::from_iter(tables.stacks.frames(stack));
            let is_own = |frame: &FrameId| !tables[*frame].in_kernel && !is_runtime(*frame, tables);
            let function = |frame: &FrameId| tables[*frame].function;
            let Some(first) = frames.iter().position(is_own) else {
                // A kernel thread, a program on its way out, or a stack that was cut.
                let lacks = |frame, words: [&str; 2]| {
                    !words.iter().any(|it| tables.mangled_name(frame).contains(it))
                };
                let user = frames
                    .iter()
                    .rfind(|&&it| !tables[it].in_kernel && lacks(it, ["_start", "clone"]));
                let waiter = || frames.iter().find(|&&it| lacks(it, ["schedule", "wake"]));
                return Place { call: user.or_else(waiter).map(function), path: StackId::EMPTY };
            };
            let call = frames[..first].last().filter(|&&it| !tables[it].in_kernel).map(function);
            let own = Vec::from_iter(frames[first..].iter().filter(|it| is_own(it)).map(function));
            Place { call, path: paths.intern(&own) }
        })
    }

    pub fn site(&self, Place { call, path }: Place) -> Site {
        let name = |function: FunctionId| self.tables[function].name.clone();
        Site { call: call.map(name), stack: self.paths.frames(path).map(name).collect() }
    }

    /// `path`, and then each of its callers down to the empty one.
    pub fn callers(&self, path: StackId) -> impl Iterator<Item = StackId> {
        std::iter::successors(Some(path), |&it| self.paths.pop(it).map(|(caller, _)| caller))
    }
}

fn is_runtime(frame: FrameId, tables: &Tables) -> bool {
    let (file, name) = (tables.module_of(frame).file_name(), &*tables.function_of(frame).name);
    RUNTIME_FILES.split(' ').any(|start| file.starts_with(start))
        || RUNTIME_FUNCTIONS.split(' ').any(|start| name.starts_with(start))
        || SYSTEM_CALLS.split(' ').any(|call| name == call)
        || name.ends_with("@plt")
        || name == "_start"
}

/// What kind of interrupt has the kernel frames `stack`.
pub fn interrupt(stack: StackId, tables: &Tables) -> WokenBy {
    let names = Vec::from_iter(tables.stacks.frames(stack).map(|it| tables.mangled_name(it)));
    // Innermost first, as one interrupt may run the work that another left.
    for (index, &name) in names.iter().enumerate() {
        let source = match name {
            "__hrtimer_run_queues" | "hrtimer_wakeup" | "call_timer_fn" => return WokenBy::Timer,
            "bio_endio" | "blk_update_request" | "blk_mq_end_request_batch" => "a disk",
            "net_rx_action" => "the network",
            "__handle_irq_event_percpu" if index > 0 => names[index - 1],
            _ => continue,
        };
        return WokenBy::Interrupt { source: Some(source.to_owned()) };
    }
    WokenBy::Interrupt { source: None }
}
