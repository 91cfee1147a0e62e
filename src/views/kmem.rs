//! `kmem report`: who took how much from the kernel's slab allocator.

use std::cmp::Ordering;
use std::io::Write;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::report::Direction;
use super::report::graph::{Chains, Graphs, percent};
use super::report::text::{print_event, print_origin};
use crate::base::intern::{Handle, Interner};
use crate::base::table::{Style, Table};
use crate::events::Field;
use crate::profile::{Depth, EventInfo, FrameId, Link, Name, Profile, Resolver, RowId, Side};

/// The tracepoints. Linux 6.1 folded each `_node` one into its plain twin.
pub const ALLOCATIONS: [&str; 4] =
    ["kmem:kmalloc", "kmem:kmem_cache_alloc", "kmem:kmalloc_node", "kmem:kmem_cache_alloc_node"];
pub const FREES: [&str; 2] = ["kmem:kfree", "kmem:kmem_cache_free"];

/// A column. `Caller`, `Pointer` and `Flags` also set rows apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Key {
    Hits,
    Caller,
    Pointer,
    Requested,
    Allocated,
    Fragment,
    Flags,
    Pingpong,
}

impl Key {
    /// Each key, what `--slab-sort` calls it, and its column's title.
    pub const ALL: [(Key, &str, &str); 8] = [
        (Key::Hits, "hit", "Hit"),
        (Key::Caller, "caller", "Caller"),
        (Key::Pointer, "ptr", "Ptr"),
        (Key::Requested, "bytes_req", "BytesReq"),
        (Key::Allocated, "bytes_alloc", "BytesAlloc"),
        (Key::Fragment, "fragment", "Fragment"),
        (Key::Flags, "gfp_flags", "GfpFlags"),
        (Key::Pingpong, "pingpong", "Pingpong"),
    ];

    fn title(self, show_children: bool) -> String {
        let is_sum = matches!(self, Key::Hits | Key::Requested | Key::Allocated | Key::Fragment);
        let prefix = if show_children && is_sum { "Accumulated_" } else { "" };
        format!("{prefix}{}", Key::ALL[self as usize].2)
    }
}

pub struct Config {
    pub keys: Vec<Key>,
    /// Whether a function is also charged with what the functions that it calls allocate.
    pub show_children: bool,
    pub style: Style,
    pub graph: Option<Direction>,
}

/// What a tracepoint reports, and where in its raw data.
enum Kind {
    /// The call site, pointer, bytes requested, bytes allocated and flags.
    Allocation(Vec<Field>),
    Free(Field),
}

impl Kind {
    fn of(event: &EventInfo) -> Option<Kind> {
        let field = |name| event.format.as_ref()?.field(name).cloned();
        if FREES.contains(&event.title()) {
            return field("ptr").map(Kind::Free);
        }
        let fields = ["call_site", "ptr", "bytes_req", "bytes_alloc", "gfp_flags"].into_iter();
        let fields = fields.map(field).collect::<Option<_>>();
        fields.filter(|_| ALLOCATIONS.contains(&event.title())).map(Kind::Allocation)
    }
}

/// What sets a row apart. What is not sorted on is `None` or 0.
#[derive(Clone, PartialEq, Eq, Hash)]
struct RowKey {
    caller: Option<Name>,
    pointer: u64,
    flags: u64,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    hits: u64,
    /// The hits in which it called the allocator itself.
    own_hits: u64,
    requested: u64,
    allocated: u64,
    /// The blocks that were freed on another CPU.
    pingpong: u64,
}

impl Sums {
    fn add(&mut self, requested: u64, allocated: u64) {
        self.hits += 1;
        self.requested = self.requested.saturating_add(requested);
        self.allocated = self.allocated.saturating_add(allocated);
    }

    fn fragment(&self) -> u64 {
        self.allocated.saturating_sub(self.requested)
    }
}

struct Slab<'a> {
    config: &'a Config,
    keys: Interner<RowId, RowKey>,
    sums: Vec<Sums>,
    total: Sums,
    frees: u64,
    /// By pointer, the CPU and row of each block that is yet to be freed.
    in_use: FxHashMap<u64, (u32, RowId)>,
    chains: Option<Chains>,
}

/// Reads `profile` and prints its allocations.
pub fn report(mut profile: Profile, config: &Config, out: &mut dyn Write) -> Result<()> {
    profile.options.depth = if config.show_children { Depth::Stack } else { Depth::Leaf };
    let metadata = &profile.first.metadata;
    let kinds: Vec<_> = metadata.events.iter().map(Kind::of).collect();
    ensure!(
        kinds.iter().any(Option::is_some),
        "{} has no slab allocations; record them with `simpleperf kmem record`",
        metadata.name
    );
    let mut slab = Slab {
        config,
        keys: Interner::default(),
        sums: Vec::new(),
        total: Sums::default(),
        frees: 0,
        in_use: FxHashMap::default(),
        chains: config.graph.map(Chains::new),
    };
    let (mut reader, mut has_callers) = (profile.reader()?, false);
    while let Some(sample) = reader.next_sample()? {
        let frames = Vec::from_iter(reader.tables().stacks.frames(sample.stack));
        has_callers |= frames.len() > 1;
        if let Some(kind) = &kinds[reader.details().event] {
            let raw = reader.details().raw.clone();
            slab.add(kind, &raw, sample.cpu.unwrap_or(0), &frames, reader.resolver());
        }
    }
    let lost = reader.tables().inputs[0].untold_loss();
    if lost > 0 {
        log::warn!("{lost} records were lost, so these sums are too low; record with a larger -m");
    }
    if config.show_children && !has_callers {
        log::warn!("{} has no call stacks; record with `simpleperf kmem record -g`", metadata.name);
    }
    print_origin(metadata, &mut Style::Aligned.free_text(out))?;
    metadata.events.iter().try_for_each(|event| print_event(event, out))?;
    slab.print_totals(out)?;
    slab.print_rows(out)
}

impl Slab<'_> {
    /// Ignores raw data that is too short for its format.
    fn add(
        &mut self,
        kind: &Kind,
        raw: &[u8],
        cpu: u32,
        frames: &[FrameId],
        resolver: &mut Resolver,
    ) -> Option<()> {
        let fields = match kind {
            Kind::Allocation(fields) => fields,
            Kind::Free(pointer) => {
                self.frees += 1;
                let (_, row) =
                    self.in_use.remove(&pointer.integer(raw)?).filter(|it| it.0 != cpu)?;
                self.sums[row.index()].pingpong += 1;
                self.total.pingpong += 1;
                return Some(());
            }
        };
        let value = |index: usize| fields[index].integer(raw);
        let (call_site, pointer, flags) = (value(0)?, value(1)?, value(4)?);
        let (requested, allocated) = (value(2)?, value(3)?);
        self.total.add(requested, allocated);

        let site = resolver.frame(0, call_site, Side::Kernel);
        let tables = &resolver.tables;
        // The stack begins within the allocator, some frames below the function that called it.
        let kernel = &frames[..frames.iter().take_while(|&&it| tables[it].in_kernel).count()];
        let is_site = |&frame: &FrameId| {
            tables[site].symbol.is_some() && tables[frame].symbol == tables[site].symbol
        };
        let callers = kernel.iter().skip(kernel.iter().position(is_site).unwrap_or(0) + 1);
        let mut links: Vec<Link> = Vec::new();
        for &frame in std::iter::once(&site).chain(callers) {
            let caller = tables.function_of(frame).name.clone();
            let row = self.row(RowKey { caller: Some(caller), pointer, flags });
            if links.iter().all(|link| link.row != row) {
                self.sums[row.index()].add(requested, allocated);
            }
            links.push(Link { row, is_counted: true });
        }
        self.sums[links[0].row.index()].own_hits += 1;
        // A failed allocation gives 0, and an empty one 16.
        if pointer > 16 {
            self.in_use.insert(pointer, (cpu, links[0].row));
        }
        self.chains.iter_mut().for_each(|chains| chains.add(&mut links, 1));
        Some(())
    }

    fn row(&mut self, RowKey { caller, pointer, flags }: RowKey) -> RowId {
        let has = |key| self.config.keys.contains(&key);
        let row = self.keys.intern(RowKey {
            caller: caller.filter(|_| has(Key::Caller)),
            pointer: if has(Key::Pointer) { pointer } else { 0 },
            flags: if has(Key::Flags) { flags } else { 0 },
        });
        self.sums.resize(self.keys.len(), Sums::default());
        row
    }

    fn print_totals(&self, out: &mut dyn Write) -> Result<()> {
        let Sums { hits, requested, allocated, pingpong, .. } = self.total;
        let fragment = self.total.fragment();
        Ok(writeln!(
            out,
            "\n\nSlab allocation information:\n\
             Total requested bytes: {requested}\n\
             Total allocated bytes: {allocated}\n\
             Total fragment: {fragment}, {:.6}%\n\
             Total allocations: {hits}\n\
             Total frees: {}\n\
             Total cross cpu allocation/free: {pingpong}, {:.6}%\n",
            percent(fragment, allocated),
            self.frees,
            percent(pingpong, hits)
        )?)
    }

    fn number(&self, row: RowId, key: Key) -> u64 {
        let sums = &self.sums[row.index()];
        match key {
            Key::Hits => sums.hits,
            Key::Caller => 0,
            Key::Pointer => self.keys[row].pointer,
            Key::Requested => sums.requested,
            Key::Allocated => sums.allocated,
            Key::Fragment => sums.fragment(),
            Key::Flags => self.keys[row].flags,
            Key::Pingpong => sums.pingpong,
        }
    }

    fn print_rows(mut self, out: &mut dyn Write) -> Result<()> {
        let Config { keys, show_children, graph, style } = self.config;
        let chains = self.chains.take().filter(|_| keys.contains(&Key::Caller));
        let caller = |row: RowId| self.keys[row].caller.as_deref().unwrap_or_default();
        let compare = |a, b, key| match key {
            Key::Caller => caller(a).cmp(caller(b)),
            Key::Pointer | Key::Flags => self.number(a, key).cmp(&self.number(b, key)),
            _ => self.number(b, key).cmp(&self.number(a, key)),
        };
        let mut rows: Vec<RowId> = self.keys.iter().map(|(row, _)| row).collect();
        rows.sort_by(|&a, &b| {
            keys.iter().fold(Ordering::Equal, |order, &key| order.then_with(|| compare(a, b, key)))
        });

        let mut table = Table::new(keys.iter().map(|key| key.title(*show_children)));
        for &row in &rows {
            table.push(keys.iter().map(|&key| match key {
                Key::Caller => caller(row).to_owned(),
                Key::Pointer | Key::Flags => format!("{:#x}", self.number(row, key)),
                _ => self.number(row, key).to_string(),
            }));
        }
        let mut graphs = chains.map(|chains| Graphs::new(chains, rows.len()));
        graphs.iter_mut().for_each(|graphs| graphs.prepare(&rows, true));
        let format = super::report::Format::Table(style.clone());
        let no_limits = super::report::Config { format, ..Default::default() };
        Ok(table.print_with(style, out, |index, out| {
            let Some(graphs) = &graphs else { return Ok(()) };
            let row = rows[index];
            let own = if *graph == Some(Direction::CallerFirst) {
                self.sums[row.index()].own_hits
            } else {
                0
            };
            graphs.print(
                row,
                own,
                &no_limits,
                &mut |row, line| line.extend(caller(row).bytes()),
                out,
            )
        })?)
    }
}
