//! An event, and the modifiers that say when it counts.

use anyhow::{Result, ensure};

use crate::formats::perfdata::{Attr, AttrFlags, ReadFormat, event_type};

/// Something that the kernel can count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventType {
    /// The name that `list` shows.
    pub name: String,
    pub kind: u32,
    pub config: u64,
    pub config1: u64,
    pub config2: u64,
    pub reach: CpuScope,
}

/// The CPUs on which an event can be opened.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum CpuScope {
    #[default]
    Everywhere,
    /// One kind of core on a mixed chip.
    Cores(Vec<u32>),
    /// A PMU outside the cores, read through these CPUs whichever others were asked for.
    Uncore(Vec<u32>),
    /// All CPUs, but these have a PMU of their own, with another `config` for the event or none.
    Hybrid { cpus: Vec<u32>, kind: u32, config: Option<u64> },
}

impl EventType {
    pub fn new(name: impl Into<String>, kind: u32, config: u64) -> EventType {
        EventType { name: name.into(), kind, config, ..EventType::default() }
    }

    /// Whether it is `cpu-clock` or `task-clock`, which count nanoseconds.
    pub fn is_clock(&self) -> bool {
        self.kind == event_type::SOFTWARE && self.config <= 1
    }

    pub fn is_tracepoint(&self) -> bool {
        self.kind == event_type::TRACEPOINT
    }

    /// Whether it writes to an AUX buffer: CoreSight's, by our name or Linux perf's, or SPE's.
    pub fn is_instruction_trace(&self) -> bool {
        self.name == "cs-etm" || self.name.starts_with("cs_etm/") || self.is_spe()
    }

    pub fn is_spe(&self) -> bool {
        self.name.starts_with("arm_spe")
    }

    /// Whether it occupies a hardware counter.
    pub fn needs_counter(&self) -> bool {
        !matches!(self.kind, event_type::SOFTWARE | event_type::TRACEPOINT)
    }

    /// `attr` adjusted for the PMU of `cpu`, or `None` if that CPU cannot count this event.
    pub fn attr_on(&self, cpu: u32, attr: &Attr) -> Option<Attr> {
        match &self.reach {
            CpuScope::Cores(cpus) | CpuScope::Uncore(cpus) if !cpus.contains(&cpu) => None,
            CpuScope::Hybrid { cpus, kind, config } if cpus.contains(&cpu) => {
                Some(Attr { kind: *kind, config: (*config)?, ..*attr })
            }
            _ => Some(*attr),
        }
    }
}

/// The letters after an event's name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Modifiers(String);

impl Modifiers {
    pub const LETTERS: &str = "ukhGHpeD";

    pub fn parse(text: &str) -> Result<Modifiers> {
        ensure!(
            text.chars().all(|letter| Self::LETTERS.contains(letter)),
            "unknown modifier in '{text}'; the modifiers are u, k, h, G, H, p, e and D"
        );
        ensure!(text.matches('p').count() <= 3, "the most precise modifier is ppp");
        Ok(Modifiers(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether they choose among user space, the kernel and the hypervisor.
    pub fn choose_privilege(&self) -> bool {
        self.0.contains(['u', 'k', 'h'])
    }

    /// Adds `u`, which limits the event to user space.
    pub fn add_user(&mut self) {
        self.0.insert(0, 'u');
    }

    /// Sets the bits of `attr` that they stand for.
    pub fn apply(&self, attr: &mut Attr) {
        use AttrFlags as F;
        let privilege = [('u', F::EXCLUDE_USER), ('k', F::EXCLUDE_KERNEL), ('h', F::EXCLUDE_HV)];
        let machine = [('G', F::EXCLUDE_GUEST), ('H', F::EXCLUDE_HOST)];
        // Naming one of `u`, `k` and `h`, or of `G` and `H`, excludes the others.
        for family in [&privilege[..], &machine] {
            if family.iter().any(|&(letter, _)| self.0.contains(letter)) {
                for &(letter, exclusion) in family {
                    attr.flags.set(exclusion, !self.0.contains(letter));
                }
            }
        }
        for (letter, flag) in [('e', F::EXCLUSIVE), ('D', F::PINNED)] {
            if self.0.contains(letter) {
                attr.flags |= flag;
            }
        }
        attr.set_precise_ip(self.0.matches('p').count() as u8);
    }
}

/// An event as the command line asks for it, such as `cycles:u`.
#[derive(Clone, Debug, PartialEq)]
pub struct EventSpec {
    /// The name as it was typed, without modifiers.
    pub spelling: String,
    pub event: EventType,
    pub modifiers: Modifiers,
}

impl EventSpec {
    /// The name as it was typed, with its modifiers: `cycles:u`.
    pub fn name(&self) -> String {
        let name = &self.spelling;
        match self.modifiers.as_str() {
            "" => name.to_owned(),
            letters => format!("{name}:{letters}"),
        }
    }

    /// The attribute that counts this event, and samples nothing.
    pub fn attr(&self) -> Attr {
        let EventType { kind, config, config1, config2, .. } = self.event;
        let read_format =
            ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING | ReadFormat::ID;
        let mut attr = Attr { kind, config, config1, config2, read_format, ..Attr::default() };
        self.modifiers.apply(&mut attr);
        attr
    }
}

impl From<EventType> for EventSpec {
    fn from(event: EventType) -> EventSpec {
        EventSpec { spelling: event.name.clone(), event, modifiers: Modifiers::default() }
    }
}

/// Splits a list of events at its commas, except those inside `pmu/term,term/`.
pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let mut in_terms = false;
    list.split(move |c| {
        in_terms ^= c == '/';
        c == ',' && !in_terms
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn attr(letters: &str) -> Attr {
        let mut attr = Attr::default();
        Modifiers::parse(letters).unwrap().apply(&mut attr);
        attr
    }

    #[test]
    fn modifiers_exclude_what_they_do_not_name() {
        use AttrFlags as F;
        assert_eq!(attr("").flags, F::empty());
        assert_eq!(attr("u").flags, F::EXCLUDE_KERNEL | F::EXCLUDE_HV);
        assert_eq!(attr("kh").flags, F::EXCLUDE_USER);
        assert_eq!(attr("G").flags, F::EXCLUDE_HOST);
        assert_eq!(attr("H").flags, F::EXCLUDE_GUEST);
        assert_eq!(attr("eD").flags, F::EXCLUSIVE | F::PINNED);
        assert_eq!(["p", "pp", "upp", "ppp"].map(|p| attr(p).precise_ip()), [1, 2, 2, 3]);
        assert!(Modifiers::parse("pppp").is_err());
    }

    #[test]
    fn commas_between_terms_do_not_split_a_list() {
        let events: Vec<_> = split_list("cs,cpu/event=1,umask=2/u,r11").collect();
        assert_eq!(events, ["cs", "cpu/event=1,umask=2/u", "r11"]);
    }
}
