//! All that unwinding needs to know about one code address, worked out once.
//!
//! There are two caches. The first is a small table by address space and address, which saves even
//! the search for the mapping. Behind it is one by library and offset, which outlives changes to
//! the mappings, and which processes share.

use rustc_hash::FxHashMap;

use super::Ending;
use super::code::{self, Code};
use super::dwarf::Context;
use super::exidx::Entry;
use super::image::Image;
use super::rule::Rule;
use crate::arch::Arch;
use crate::intern::{Interner, handle};
use crate::process::AddressSpace;
use crate::symbols::{Libraries, LibraryId, Mapping};

const RECENT_BITS: u32 = 13;

handle! {
    /// Tens of thousands of rows are only a few hundred different rules.
    pub struct RuleId;
}

/// How a frame came to stop at its pc.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stop {
    /// By a sample or a signal, before any instruction at all.
    Interrupted,
    /// By a call, so the pc is a return address.
    Called,
}

/// What the binary says about leaving a frame.
#[derive(Clone, Copy, PartialEq)]
pub enum Info {
    Rule(RuleId),
    /// The rule for the body of the function, which is wrong in its prologue and epilogue.
    BodyRule(RuleId),
    CantUnwind,
    /// A PLT stub that has no rule.
    Stub,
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
    /// False if the code shows that nothing returns to here.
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
    recent: Vec<Option<(RecentKey, Site)>>,
    libraries: FxHashMap<LibraryId, Vec<Known>>,
    rules: Interner<RuleId, Rule>,
    context: Context,
}

/// An image, and its sites by file offset.
struct Known {
    image: Image,
    sites: FxHashMap<(u64, Stop), Site>,
}

impl Default for SiteCache {
    fn default() -> SiteCache {
        SiteCache {
            recent: vec![None; 1 << RECENT_BITS],
            libraries: FxHashMap::default(),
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
    #[inline]
    pub fn get(&mut self, pc: u64, stop: Stop) -> Option<Site> {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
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

    /// The image that holds `pc`, and `pc` as that image gives it.
    pub fn image(&mut self, pc: u64) -> Option<(&Image, u64)> {
        let mapping = self.space.find(pc)?;
        let image = &known(&mut self.cache.libraries, mapping, pc, self.libraries)?.image;
        Some((image, image.vaddr(mapping, pc, self.libraries)))
    }

    pub fn code(&mut self, pc: u64) -> Option<Code<'_>> {
        let mapping = self.space.find(pc)?;
        known(&mut self.cache.libraries, mapping, pc, self.libraries)?.image.code(mapping, pc)
    }

    #[cold]
    fn look_up(&mut self, pc: u64, stop: Stop) -> Option<Site> {
        const PROT_EXEC: u32 = 4;
        let mapping = self.space.find(pc)?;
        let SiteCache { libraries, rules, context, .. } = &mut *self.cache;
        let known = known(libraries, mapping, pc, self.libraries);
        let Some(Known { image, sites }) = known.filter(|it| it.image.arch() == self.arch) else {
            return Some(Site {
                info: Info::NoBinary,
                step_back: if stop == Stop::Called { code::blind_step_back(self.arch) } else { 0 },
                may_be_returned_to: mapping.prot == 0
                    || mapping.prot & PROT_EXEC != 0
                    || mapping.is_jit(),
            });
        };
        let position = if mapping.is_jit() { pc } else { mapping.offset_of(pc) };
        Some(*sites.entry((position, stop)).or_insert_with(|| {
            let vaddr = image.vaddr(mapping, pc, self.libraries);
            examine(image, vaddr, image.code(mapping, pc), stop, rules, context)
        }))
    }
}

fn known<'a>(
    all: &'a mut FxHashMap<LibraryId, Vec<Known>>,
    mapping: &Mapping,
    pc: u64,
    libraries: &Libraries,
) -> Option<&'a mut Known> {
    let images = all.entry(mapping.library).or_default();
    let index = images.iter().position(|known| known.image.serves(mapping, pc, libraries));
    let index = index.or_else(|| {
        let image = Image::open(mapping, pc, libraries)?;
        images.push(Known { image, sites: FxHashMap::default() });
        Some(images.len() - 1)
    })?;
    images.get_mut(index)
}

fn examine(
    image: &Image,
    vaddr: u64,
    code: Option<Code>,
    stop: Stop,
    rules: &mut Interner<RuleId, Rule>,
    context: &mut Context,
) -> Site {
    let is_called = stop == Stop::Called;
    let thumb_bit = u64::from(image.arch() == Arch::Arm);
    let instruction = (vaddr & !thumb_bit).wrapping_sub(is_called.into());
    let rule =
        code.and_then(|it| it.sigreturn()).or_else(|| image.dwarf_rule(instruction, context));
    // The kernel, not a call, makes a signal handler return to its trampoline.
    let is_trampoline = rule.as_ref().is_some_and(|rule| rule.is_signal_frame);
    let info = match rule {
        Some(rule) => Info::Rule(rules.intern(rule)),
        None if image.is_in_plt(instruction) => Info::Stub,
        None => match image.exidx_entry(instruction) {
            Some(Entry::Rule(rule)) => Info::BodyRule(rules.intern(rule)),
            Some(Entry::CantUnwind) => Info::CantUnwind,
            None => Info::Missing,
        },
    };
    let step_back = code.map_or(code::blind_step_back(image.arch()), |code| code.step_back());
    Site {
        info,
        step_back: if is_called && !is_trampoline { step_back } else { 0 },
        may_be_returned_to: is_trampoline || code.is_none_or(|code| code.call().is_some()),
    }
}
