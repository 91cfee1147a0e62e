//! The unwind information of one code address, computed once and cached.
//!
//! There are two caches. The first is a small table by address space and address, which saves even
//! the search for the mapping. Behind it is one by library and offset, which outlives changes to
//! the mappings, and which processes share.

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{self, Code};
use super::dwarf::Context;
use super::exidx::Entry;
use super::image::Image;
use super::lookahead::{look_ahead, read_prologue};
use super::machine::Abi;
use super::rule::{Rule, Value};
use super::runtimes::{PYTHON_EVALUATOR, go_rule, jit_rule, python_trampoline_rule};
use super::{Ending, Mode};
use crate::base::arch::Arch;
use crate::base::intern::{GOLDEN_RATIO, Interner, handle};
use crate::process::AddressSpace;
use crate::symbols::{Libraries, LibraryId, Mapping};

const RECENT_BITS: u32 = 13;

handle! {
    /// Tens of thousands of rows are only a few hundred different rules.
    pub struct RuleId;
}

/// Whether a frame's pc is exact or a return address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stop {
    /// By a sample or a signal, before any instruction at all.
    Interrupted,
    /// By a call, so the pc is a return address.
    Called,
}

/// The binary's unwind information for a frame.
#[derive(Clone, Copy, PartialEq)]
pub enum Info {
    Rule(RuleId),
    /// A rule that was read from the code, or that may not hold at this instruction.
    Likely(RuleId),
    /// The function may have moved to another stack. Only its frame record, if it has one, leads back.
    SwitchesStacks {
        has_record: bool,
    },
    CantUnwind,
    Missing,
    NoBinary,
}

/// One pc.
#[derive(Clone, Copy)]
pub struct Site {
    pub info: Info,
    /// What to take off the pc for the chain. A return address points past its call, and a call
    /// that ends a function must be charged to that function.
    pub step_back: u8,
    /// False if the code shows that this is no return address.
    pub may_be_returned_to: bool,
}

impl Info {
    /// Why the chain ends, if there is no rule and nothing else helps.
    pub fn ending(self) -> Ending {
        if self == Info::NoBinary { Ending::UnreadableBinary } else { Ending::NoUnwindInfo }
    }
}

/// An address space's version, a pc, and how the frame stopped.
type RecentKey = (u64, u64, Stop);

pub struct SiteCache {
    mode: Mode,
    recent: Vec<Option<(RecentKey, Site)>>,
    libraries: FxHashMap<LibraryId, Vec<ImageSites>>,
    /// By library and offset.
    jit_rules: FxHashMap<(LibraryId, u64), Option<RuleId>>,
    /// The starts of the mappings that were seen to hold CPython's trampolines.
    python_trampolines: FxHashSet<u64>,
    rules: Interner<RuleId, Rule>,
    context: Context,
}

/// An image, and its sites by file offset.
struct ImageSites {
    image: Image,
    sites: FxHashMap<(u64, Stop), Site>,
}

impl SiteCache {
    pub fn new(mode: Mode) -> SiteCache {
        SiteCache {
            mode,
            recent: vec![None; 1 << RECENT_BITS],
            libraries: FxHashMap::default(),
            jit_rules: FxHashMap::default(),
            python_trampolines: FxHashSet::default(),
            rules: Interner::default(),
            context: Context::new(),
        }
    }
}

/// The code of one process.
pub struct Sites<'a> {
    pub cache: &'a mut SiteCache,
    pub arch: Arch,
    pub space: &'a AddressSpace,
    pub libraries: &'a Libraries,
}

impl Sites<'_> {
    /// The site at `pc`, unless nothing is mapped there.
    #[inline(always)]
    pub fn get(&mut self, pc: u64, stop: Stop) -> Option<Site> {
        let key = (self.space.version(), pc, stop);
        let slot = ((pc ^ key.0 << 32).wrapping_mul(GOLDEN_RATIO) >> (64 - RECENT_BITS)) as usize;
        match self.cache.recent[slot] {
            Some((cached, site)) if cached == key => Some(site),
            _ => self.look_up(pc, stop).inspect(|&it| self.cache.recent[slot] = Some((key, it))),
        }
    }

    #[inline]
    pub fn rule(&self, id: RuleId) -> &Rule {
        &self.cache.rules[id]
    }

    /// The image that contains `pc`, and `pc` as a virtual address in it.
    pub fn image(&mut self, pc: u64) -> Option<(&Image, u64)> {
        let mapping = self.space.find(pc)?;
        let image = &known(&mut self.cache.libraries, mapping, pc, self.libraries)?.image;
        Some((image, image.vaddr(mapping, pc, self.libraries)))
    }

    pub fn code(&mut self, pc: u64) -> Option<Code<'_>> {
        let mapping = self.space.find(pc)?;
        known(&mut self.cache.libraries, mapping, pc, self.libraries)?.image.code(mapping, pc)
    }

    /// The rule at `pc`, if that is in one of CPython's trampolines. `callee` is a pc in the function
    /// that it called, if that is known to be in a file.
    pub fn python_trampoline(
        &mut self,
        pc: u64,
        callee: Option<u64>,
        saves_frame_pointer: bool,
    ) -> Option<RuleId> {
        let known = &mut self.cache.python_trampolines;
        if known.is_empty() && callee.is_none() {
            return None;
        }
        let mapping = self.space.find(pc)?;
        if !known.contains(&mapping.start) {
            let symbol = self.libraries.locate(self.space.find(callee?)?, callee?).symbol?;
            let is_generated = self.libraries[mapping.library].is_anonymous();
            (is_generated && symbol.name.starts_with(PYTHON_EVALUATOR)).then_some(())?;
            known.insert(mapping.start);
        }
        Some(self.cache.rules.intern(python_trampoline_rule(self.arch, saves_frame_pointer)))
    }

    /// What a JIT's own table says of `pc`.
    fn jit_rule(&mut self, mapping: &Mapping, pc: u64, stop: Stop) -> Option<RuleId> {
        let SiteCache { mode, jit_rules, rules, context, .. } = &mut *self.cache;
        let code = self.libraries[mapping.library].jit_code.as_ref();
        let code = code.filter(|_| *mode == Mode::BestEffort)?;
        let offset = mapping.offset_of(pc).wrapping_sub((stop == Stop::Called).into());
        *jit_rules.entry((mapping.library, offset)).or_insert_with(|| {
            let (function, within) = code.at(offset)?;
            Some(rules.intern(jit_rule(self.arch, function, within, context)?))
        })
    }

    #[cold]
    fn look_up(&mut self, pc: u64, stop: Stop) -> Option<Site> {
        const PROT_EXEC: u32 = 4;
        let mapping = self.space.find(pc)?;
        let jit_rule = self.jit_rule(mapping, pc, stop);
        let SiteCache { mode, libraries, rules, context, .. } = &mut *self.cache;
        let known = known(libraries, mapping, pc, self.libraries);
        let Some(ImageSites { image, sites }) = known.filter(|it| it.image.arch() == self.arch)
        else {
            return Some(Site {
                info: jit_rule.map_or(Info::NoBinary, Info::Likely),
                step_back: if stop == Stop::Called {
                    code::default_step_back(self.arch)
                } else {
                    0
                },
                may_be_returned_to: mapping.prot == 0
                    || mapping.prot & PROT_EXEC != 0
                    || mapping.is_jit(),
            });
        };
        let position = if mapping.is_jit() { pc } else { mapping.offset_of(pc) };
        Some(*sites.entry((position, stop)).or_insert_with(|| {
            let vaddr = image.vaddr(mapping, pc, self.libraries);
            let call = pc.wrapping_sub(2 * u64::from(stop == Stop::Called));
            let function_start = &|| Some(self.libraries.locate(mapping, call).symbol?.start);
            ImagePc { image, vaddr, code: image.code(mapping, pc), stop, function_start }
                .site(*mode, rules, context)
        }))
    }
}

fn known<'a>(
    all: &'a mut FxHashMap<LibraryId, Vec<ImageSites>>,
    mapping: &Mapping,
    pc: u64,
    libraries: &Libraries,
) -> Option<&'a mut ImageSites> {
    let images = all.entry(mapping.library).or_default();
    let index = images.iter().position(|known| known.image.serves(mapping, pc, libraries));
    let index = index.or_else(|| {
        let image = Image::open(mapping, pc, libraries)?;
        images.push(ImageSites { image, sites: FxHashMap::default() });
        Some(images.len() - 1)
    })?;
    images.get_mut(index)
}

/// A pc within its image.
struct ImagePc<'a> {
    image: &'a Image,
    vaddr: u64,
    code: Option<Code<'a>>,
    stop: Stop,
    /// Where the symbol around it begins. Reading symbols is slow, so this is the last resort.
    function_start: &'a dyn Fn() -> Option<u64>,
}

impl ImagePc<'_> {
    fn site(&self, mode: Mode, rules: &mut Interner<RuleId, Rule>, context: &mut Context) -> Site {
        let ImagePc { image, code, .. } = *self;
        let is_called = self.stop == Stop::Called;
        let instruction = self.address().wrapping_sub(is_called.into());
        let step_back = code.map_or(code::default_step_back(image.arch()), |code| code.step_back());
        let follows_call = code.is_none_or(|code| code.call().is_some());
        let rule = code.and_then(|it| it.sigreturn());
        if mode == Mode::BestEffort
            && rule.is_none()
            && let Some(info) = self.go_info(instruction, rules)
        {
            // Go's runtime plants return addresses, for a goroutine's end and to preempt it.
            let step_back = if is_called && follows_call { step_back } else { 0 };
            return Site { info, step_back, may_be_returned_to: follows_call };
        }
        let rule = rule.or_else(|| image.dwarf_rule(instruction, context));
        // The kernel, not a call, makes a signal handler return to its trampoline.
        let is_trampoline = rule.as_ref().is_some_and(|rule| rule.is_signal_frame);
        if mode == Mode::BestEffort
            && is_called
            && !is_trampoline
            && !follows_call
            && self.is_root()
        {
            let info = Info::Rule(rules.intern(Rule::first_frame(Abi::of(image.arch()))));
            return Site { info, step_back: 0, may_be_returned_to: false };
        }
        let mut info = match rule {
            Some(rule) => Info::Rule(rules.intern(rule)),
            None => match image.exidx_entry(instruction) {
                Some(Entry::Rule(rule)) if is_called => Info::Rule(rules.intern(rule)),
                Some(Entry::Rule(rule)) => Info::Likely(rules.intern(rule)),
                Some(Entry::CantUnwind) => Info::CantUnwind,
                None => Info::Missing,
            },
        };
        if mode == Mode::BestEffort
            && let Some(rule) = self.better_rule(info, rules, context)
        {
            info = Info::Likely(rules.intern(rule));
        }
        Site {
            info,
            step_back: if is_called && !is_trampoline { step_back } else { 0 },
            may_be_returned_to: is_trampoline || follows_call,
        }
    }

    fn go_info(&self, instruction: u64, rules: &mut Interner<RuleId, Rule>) -> Option<Info> {
        let (function, arch) = (self.image.go_function(instruction)?, self.image.arch());
        if function.is_first_frame() {
            return Some(Info::Rule(rules.intern(Rule::first_frame(Abi::of(arch)))));
        }
        let size = function.frame_size(instruction)?;
        Some(match function.switches_stacks() {
            true => Info::SwitchesStacks { has_record: size != 0 },
            false => Info::Rule(rules.intern(go_rule(arch, size)?)),
        })
    }

    /// Whether this return address, which no call precedes, was planted at the bottom of a
    /// coroutine's stack: `makecontext` puts the start of a function there.
    fn is_root(&self) -> bool {
        self.image.begins_function(self.address()) || self.code.is_some_and(|it| it.ends_fiber())
    }

    /// The address without the bit that marks Thumb code.
    fn address(&self) -> u64 {
        self.vaddr & !u64::from(self.image.arch() == Arch::Arm)
    }

    /// A rule read from the code, where that is more exact than the tables.
    fn better_rule(
        &self,
        info: Info,
        rules: &Interner<RuleId, Rule>,
        context: &mut Context,
    ) -> Option<Rule> {
        let (mut code, is_called) = (self.code?, self.stop == Stop::Called);
        code.is_thumb |= !is_called && code.looks_like_thumb();
        let rule_at_call = |distance: i64| {
            let call = self.address().wrapping_add_signed(distance - 1);
            self.image.dwarf_rule(call, context).or_else(|| match self.image.exidx_entry(call)? {
                Entry::Rule(rule) => Some(rule),
                Entry::CantUnwind => None,
            })
        };
        let table = match info {
            Info::Rule(_) if is_called => return None,
            Info::Rule(rule) if code.arch == Arch::X86_64 => {
                // Only an entry that has described no push is worth reading again.
                let Value::Register(_, 8) = rules[rule].cfa else { return None };
                return code.x86_prologue_rule(self.image.offset_in_undescribed(self.address())?);
            }
            Info::Rule(rule) => &rules[rule],
            _ if self.image.is_in_plt(self.address()) => return Some(code.stub_rule()),
            _ if !matches!(code.arch, Arch::Arm | Arch::Arm64) => return None,
            _ => {
                let by_prologue = || {
                    let start = (self.function_start)()?;
                    read_prologue(code, self.address().checked_sub(start)?.try_into().ok()?)
                };
                // Reading ahead is wrong after a call that never returns, and the prologue misses a
                // later `alloca`.
                let ahead = look_ahead(code, is_called, 1000, rule_at_call).map(|it| it.rule);
                let sp = Abi::of(code.arch).sp;
                return match &ahead {
                    Some(Rule { cfa: Value::Register(base, _), .. })
                        if is_called && *base == sp =>
                    {
                        by_prologue().or(ahead)
                    }
                    None if !matches!(info, Info::Likely(_)) => by_prologue(),
                    _ => ahead,
                };
            }
        };
        if !table.is_plain() {
            return None;
        }
        // Older compilers describe a prologue only once it is over, and an epilogue not at all.
        let inferred = look_ahead(code, false, 32, rule_at_call)?;
        let is_in_prologue = *table == Rule::at_entry(Abi::of(code.arch));
        (inferred.is_epilogue || is_in_prologue).then_some(inferred.rule).filter(|it| it != table)
    }
}
