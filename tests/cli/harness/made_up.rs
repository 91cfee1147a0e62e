//! Recordings written byte by byte, for what no machine here can record. This shares no code with
//! the product's writer.

use std::collections::BTreeMap;

pub const KERNEL: u64 = -128i64 as u64;
pub const USER: u64 = -512i64 as u64;

/// The kinds of file in the `file` feature.
pub const ELF: u32 = 2;
pub const DEX: u32 = 3;

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// `text` and at least one NUL, to a multiple of `align` bytes.
pub fn padded(text: impl AsRef<[u8]>, align: usize) -> Vec<u8> {
    let mut bytes = text.as_ref().to_vec();
    bytes.resize((bytes.len() + 1).next_multiple_of(align), 0);
    bytes
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// An arm64 recording of `cpu-clock`. Records belong to `pid`, `tid` and `cpu` as they are then.
#[derive(Clone)]
pub struct MadeUp {
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    /// Which of the software events 0, 1 and so on the samples are of.
    pub event: u64,
    event_count: u64,
    /// Each sample is one later than the one before.
    pub time: u64,
    /// Pairs of source and target, for every sample from now on.
    pub branches: Vec<(u64, u64)>,
    pub data: Vec<u8>,
    pub features: BTreeMap<usize, Vec<u8>>,
}

impl MadeUp {
    /// One with a process 10, called `name`.
    pub fn new(name: impl AsRef<[u8]>) -> MadeUp {
        MadeUp::with_events(name, 1)
    }

    pub fn with_events(name: impl AsRef<[u8]>, event_count: u64) -> MadeUp {
        let arch = [&64u32.to_le_bytes()[..], &padded("aarch64", 64)].concat();
        let mut file = MadeUp {
            pid: 10,
            tid: 10,
            cpu: 0,
            event: 0,
            event_count,
            time: 1,
            branches: Vec::new(),
            data: Vec::new(),
            features: [(6, arch)].into(),
        };
        file.name(name).meta("clockid", "monotonic");
        file
    }

    pub fn record(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut MadeUp {
        self.data.extend(words(&[pair(kind, u32::from(misc) | (body.len() as u32 + 8) << 16)]));
        self.data.extend(body);
        self
    }

    /// The thread, time, event id if there are several events, and CPU.
    fn whereabouts(&self) -> Vec<u64> {
        let id = (self.event_count > 1).then_some(self.event + 1);
        [pair(self.pid, self.tid), self.time]
            .into_iter()
            .chain(id)
            .chain([self.cpu.into()])
            .collect()
    }

    /// The thread comes onto its CPU.
    pub fn switch_in(&mut self) -> &mut MadeUp {
        self.record(14, 0, &words(&self.whereabouts()))
    }

    /// The thread is started by another.
    pub fn fork(&mut self, parent_pid: u32, parent_tid: u32) -> &mut MadeUp {
        let task = [pair(self.pid, parent_pid), pair(self.tid, parent_tid), self.time];
        self.record(7, 0, &[words(&task), words(&self.whereabouts())].concat())
    }

    pub fn exit(&mut self) -> &mut MadeUp {
        let task = [pair(self.pid, 1), pair(self.tid, 1), self.time];
        self.record(4, 0, &[words(&task), words(&self.whereabouts())].concat())
    }

    /// Describes an ETMv4 on each of two CPUs, whose ids are 0x10 and 0x12.
    pub fn trace_units(&mut self) -> &mut MadeUp {
        let unit = |cpu: u64| {
            [
                0x4040_4040_4040_4040,
                cpu,
                7,
                0x40,
                0x10 + 2 * cpu,
                0x2800_0ea1,
                0x4100_f424,
                0x488,
                0,
                0xcc,
            ]
        };
        self.record(70, 0, &words(&[&[3, 1, pair(2, 8), 0][..], &unit(0), &unit(1)].concat()))
    }

    /// A block of an instruction trace, which begins at `offset` in its CPU's buffer.
    pub fn trace(&mut self, offset: u64, bytes: &[u8], is_framed: bool) -> &mut MadeUp {
        let (size, cpu) = (bytes.len() as u64, self.cpu.into());
        let aux = [vec![offset, size, if is_framed { 0 } else { 0x100 }], self.whereabouts()];
        self.record(11, 0, &words(&aux.concat())).record(
            71,
            0,
            &words(&[size, offset, 0, cpu, cpu]),
        );
        self.data.extend(bytes);
        self
    }

    fn kernel_record(&mut self, kind: u32, misc: u16, fields: &[u64], text: &[u8]) -> &mut MadeUp {
        let thread = pair(self.pid, self.tid);
        let trailer = words(&self.whereabouts());
        self.record(
            kind,
            misc,
            &[words(&[thread]), words(fields), padded(text, 8), trailer].concat(),
        )
    }

    pub fn name(&mut self, name: impl AsRef<[u8]>) -> &mut MadeUp {
        self.kernel_record(3, 0, &[], name.as_ref())
    }

    /// Goes on in another thread.
    pub fn thread(&mut self, pid: u32, tid: u32, name: &str) -> &mut MadeUp {
        (self.pid, self.tid) = (pid, tid);
        self.name(name)
    }

    /// Maps `len` bytes from the start of a file. Addresses from `1 << 63` are the kernel's.
    pub fn map(&mut self, start: u64, len: u64, path: &str) -> &mut MadeUp {
        self.kernel_record(
            1,
            if start >> 63 == 1 { 1 } else { 2 },
            &[start, len, 0],
            path.as_bytes(),
        )
    }

    /// Maps a file at `start`, whose functions take 0x100 bytes each, and stores their names.
    pub fn library(&mut self, start: u64, path: &str, kind: u32, names: &[&str]) -> &mut MadeUp {
        let symbols = (0..).zip(names).map(|(index, &name)| (0x100 * index, 0x100, name));
        self.symbols(path, kind, &Vec::from_iter(symbols)).map(start, 0x1000, path)
    }

    /// Stores the start, length and name of a file's functions.
    pub fn symbols(&mut self, path: &str, kind: u32, symbols: &[(u64, u32, &str)]) -> &mut MadeUp {
        let count = (symbols.len() as u32).to_le_bytes();
        let mut entry =
            [padded(path, 1), kind.to_le_bytes().into(), words(&[0]), count.into()].concat();
        for &(start, len, name) in symbols {
            entry.extend([words(&[start]), len.to_le_bytes().into(), padded(name, 1)].concat());
        }
        // One dex file at offset 0, or else the file offset of address 0.
        entry.extend(if kind == DEX { &[1, 0, 0, 0][..] } else { &[] });
        entry.extend(words(&[0]));
        self.features
            .entry(128)
            .or_default()
            .extend([(entry.len() as u32).to_le_bytes().into(), entry].concat());
        self
    }

    pub fn build_id(&mut self, path: &str, id: &[u8]) -> &mut MadeUp {
        let body = [vec![0xff; 4], padded(id, 24), padded(path, 64)].concat();
        self.features
            .entry(2)
            .or_default()
            .extend([words(&[pair(67, 2 | (body.len() as u32 + 8) << 16)]), body].concat());
        self
    }

    pub fn meta(&mut self, key: &str, value: &str) -> &mut MadeUp {
        self.features.entry(129).or_default().extend([padded(key, 1), padded(value, 1)].concat());
        self
    }

    /// A sample of `period`. `chain` is innermost first, and may have context markers.
    pub fn sample(&mut self, period: u64, chain: &[u64]) -> &mut MadeUp {
        let ip = *chain.iter().find(|&&address| address != KERNEL && address != USER).unwrap();
        let fixed = [vec![ip], self.whereabouts(), vec![period, chain.len() as u64]].concat();
        let branches: Vec<u64> =
            self.branches.iter().flat_map(|&(from, to)| [from, to, 0]).collect();
        self.time += 1;
        let body = [&fixed[..], chain, &[self.branches.len() as u64], &branches].concat();
        self.record(9, if ip >> 63 == 1 { 1 } else { 2 }, &words(&body))
    }

    /// The first version of the attribute that has branch stacks.
    pub fn attr() -> Vec<u8> {
        const IP_TID_TIME_CHAIN_CPU_PERIOD_BRANCHES: u64 = 0x9a7;
        const SAMPLE_ID_ALL: u64 = 1 << 18;
        words(&[
            pair(1, 80),
            0,
            1,
            IP_TID_TIME_CHAIN_CPU_PERIOD_BRANCHES,
            0,
            SAMPLE_ID_ALL,
            0,
            0,
            0,
            8,
        ])
    }

    /// A file of over 4 GiB with two samples, as its start and its end. Zeros lie between
    /// the two, up to the offset that comes last.
    pub fn huge() -> (Vec<u8>, Vec<u8>, u64) {
        const TRACE_SIZE: u64 = 5 << 30;
        let mut file = MadeUp::new("app");
        file.features.clear();
        file.map(0x1000, 0x1000, "/main").sample(1, &[0x1010]).record(
            71,
            0,
            &words(&[TRACE_SIZE, 0, 0, 0, 0]),
        );
        let start_len = file.bytes().len();
        let mut start = file.sample(1, &[0x1010]).bytes();
        start[48..56].copy_from_slice(&(file.data.len() as u64 + TRACE_SIZE).to_le_bytes());
        let end = start.split_off(start_len);
        (start, end, start_len as u64 + TRACE_SIZE)
    }

    pub fn bytes(&self) -> Vec<u8> {
        const SAMPLE_ID: u8 = 0x40;
        let ids =
            words(&(1..=self.event_count).filter(|_| self.event_count > 1).collect::<Vec<_>>());
        let entry = |event: u64| {
            let mut attr = MadeUp::attr();
            if ids.is_empty() {
                return [attr, words(&[0, 0])].concat();
            }
            (attr[8], attr[24]) = (event as u8, attr[24] | SAMPLE_ID);
            [attr, words(&[104 + 8 * event, 8])].concat()
        };
        let attrs: Vec<u8> = (0..self.event_count).flat_map(entry).collect();
        let attrs_at = 104 + ids.len() as u64;
        let (attrs_len, data_len) = (attrs.len() as u64, self.data.len() as u64);
        let mut bitmap = [0; 4];
        let (mut table, mut offset) =
            (Vec::new(), attrs_at + attrs_len + data_len + 16 * self.features.len() as u64);
        for (number, section) in &self.features {
            bitmap[number / 64] |= 1 << (number % 64);
            table.extend([offset, section.len() as u64]);
            offset += section.len() as u64;
        }
        let header = words(&[
            104,
            attrs_len / self.event_count,
            attrs_at,
            attrs_len,
            attrs_at + attrs_len,
            data_len,
            0,
            0,
        ]);
        let sections = self.features.values().flatten().copied().collect();
        [
            b"PERFILE2".into(),
            header,
            words(&bitmap),
            ids,
            attrs,
            self.data.clone(),
            words(&table),
            sections,
        ]
        .concat()
    }
}
