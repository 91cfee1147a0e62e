//! The default unwinder: unwind tables where there are any, and else the calling convention. A
//! frame found without a table must return to just after a call instruction.

use super::code::{self, Call};
use super::machine::{Frame, MAX_STACK_SIZE, Stack, THUMB_FP};
use super::rule::{Popped, Rule, Value};
use super::shortcut::Shortcut;
use super::sites::{Info, RuleId, Site, Sites, Stop};
use super::{Chain, Ending};
use crate::base::arch::Arch;
use crate::symbols::binary::Symbol;

/// `by_kernel` is the kernel's walk of the frame pointers, from the sampled pc on, or empty.
pub fn walk(
    frame: &Frame,
    stack: &Stack,
    by_kernel: &[u64],
    sites: &mut Sites,
    shortcut: &mut Shortcut,
    chain: &mut Chain,
) -> Ending {
    /// Between a signal's frame and the stack that it interrupted are the vector registers.
    const LARGEST_SIGNAL_FRAME: u64 = 16 << 10;
    let mut walk = Walk { frame: *frame, stop: Stop::Interrupted, is_sp_exact: true, stack, sites };
    let ending = match walk.follow(shortcut, chain) {
        Ending::FirstFrame => return Ending::FirstFrame,
        _ if stack.is_empty() => return Ending::NoStack,
        ending => ending,
    };
    let has_switched = match ending {
        Ending::OutOfStack(address) => {
            stack.is_elsewhere(address, MAX_STACK_SIZE)
                || walk.stop == Stop::Interrupted
                    && stack.is_elsewhere(walk.frame.sp(), LARGEST_SIGNAL_FRAME)
        }
        ending => ending == Ending::SharedStack,
    };
    let len = chain.len();
    if has_switched && walk.follow_kernel(frame, by_kernel, chain).is_some() {
        return Ending::FirstFrame;
    }
    chain.truncate(len);
    chain.ends_on_other_stack = has_switched;
    ending
}

struct Walk<'a, 'b> {
    frame: Frame,
    stop: Stop,
    /// False after an ARM frame record, which does not give the frame's size.
    is_sp_exact: bool,
    stack: &'a Stack<'a>,
    sites: &'a mut Sites<'b>,
}

impl<'b> Walk<'_, 'b> {
    fn follow(&mut self, shortcut: &mut Shortcut, chain: &mut Chain) -> Ending {
        let (pc, sp) = (self.frame.pc(), self.frame.sp());
        chain.push(pc, sp);
        if code::is_clone_child(&self.frame, || self.sites.code(pc)) {
            return Ending::FirstFrame;
        }
        let Some(mut site) = self.sites.get(pc, self.stop) else { return Ending::NoMapping(pc) };
        let (mut native_callee, mut has_tried_shortcut) = (None, false);
        while chain.len() < Chain::MAX_LEN {
            if self.stop == Stop::Called && self.is_sp_exact && !has_tried_shortcut {
                let len = chain.len();
                if shortcut.walk(&self.frame, self.stack, self.sites, chain).is_some() {
                    return Ending::FirstFrame;
                }
                chain.truncate(len);
                has_tried_shortcut = true;
            }
            let callee = (self.frame.pc(), self.frame.sp());
            let step = match site.info {
                Info::Rule(rule) => self.by_rule(rule, chain),
                Info::Likely(rule) => self.by_likely_rule(rule, chain),
                Info::SwitchesStacks { has_record } => self.across_switch(has_record),
                Info::NoBinary => match self.python_trampoline(native_callee) {
                    Some(rule) => self.by_likely_rule(rule, chain),
                    None => self.by_convention(Info::NoBinary),
                },
                info => self.by_convention(info),
            };
            native_callee = matches!(site.info, Info::Rule(_)).then_some(callee.0);
            site = match step {
                Ok(caller) => caller,
                Err(ending) => return ending,
            };
            let (pc, sp) = (self.frame.pc(), self.frame.sp());
            if (pc, sp) == callee {
                return Ending::RepeatedFrame;
            }
            chain.push(pc.wrapping_sub(site.step_back.into()), sp);
        }
        Ending::TooDeep
    }

    #[inline(always)]
    fn by_rule(&mut self, rule: RuleId, chain: &mut Chain) -> Result<Site, Ending> {
        let rule = self.sites.rule(rule);
        if rule.return_register.is_none() {
            return Err(Ending::FirstFrame);
        }
        let was_exact = self.is_sp_exact || recover_sp(&mut self.frame, rule);
        let pc = self.frame.pc();
        let dex_pc = match rule.apply(&mut self.frame, self.stack, Popped::Keep) {
            Err(Ending::NoUnwindInfo) => return self.by_convention(Info::Missing),
            result => result?,
        };
        // Without a rule for it, the return address stays what it was, frame after frame.
        if self.frame.pc() == pc && self.stop == Stop::Called && !restores_return_address(rule) {
            return Err(Ending::RepeatedFrame);
        }
        self.stop = if rule.is_signal_frame { Stop::Interrupted } else { Stop::Called };
        self.is_sp_exact = was_exact;
        if let Some(dex_pc) = dex_pc.filter(|&pc| self.sites.space.find(pc).is_some()) {
            chain.push(dex_pc, self.frame.sp());
        }
        match self.frame.pc() {
            0 if was_exact => Err(Ending::FirstFrame),
            pc if was_exact => self.sites.get(pc, self.stop).ok_or(Ending::NoMapping(pc)),
            pc => self.return_site(pc).ok_or(Ending::NoUnwindInfo),
        }
    }

    fn by_likely_rule(&mut self, rule: RuleId, chain: &mut Chain) -> Result<Site, Ending> {
        let before = (self.frame, self.stop, self.is_sp_exact);
        let step = self.by_rule(rule, chain);
        if step.is_ok_and(|caller| caller.may_be_returned_to) {
            return step;
        }
        (self.frame, self.stop, self.is_sp_exact) = before;
        match step {
            Err(Ending::OutOfStack(_)) if !self.is_in_first_function(Info::Missing) => step,
            _ => self.by_convention(Info::Missing),
        }
    }

    fn across_switch(&mut self, has_record: bool) -> Result<Site, Ending> {
        let step = has_record.then(|| self.by_frame_record().ok()).flatten();
        let (caller, site) = step.ok_or(Ending::SharedStack)?;
        self.is_sp_exact = self.frame.abi.link.is_none();
        (self.frame, self.stop) = (caller, Stop::Called);
        Ok(site)
    }

    /// Takes the callers of the current frame, which is on a stack that was not copied, from the
    /// kernel's walk. That is sound only if each of them keeps a frame record, down to the first.
    #[cold]
    fn follow_kernel(
        &mut self,
        sampled: &Frame,
        by_kernel: &[u64],
        chain: &mut Chain,
    ) -> Option<()> {
        let fp = self.frame.abi.fp;
        let (mut record, mut returns) = (sampled.get(fp), by_kernel.get(1..)?);
        while record != self.frame.get(fp) {
            (record, returns) = (self.stack.word(record).ok()?, returns.get(1..)?);
        }
        let mut site = self.sites.get(self.frame.pc(), self.stop)?;
        for &address in returns {
            let has_record = match site.info {
                Info::Rule(rule) if self.sites.rule(rule).slot(fp).is_none() => false,
                Info::Rule(rule) => {
                    matches!(self.sites.rule(rule).cfa, Value::Register(base, _) if base == fp)
                        || self.is_in_go()
                }
                info => info == Info::SwitchesStacks { has_record: true },
            };
            has_record.then(|| self.frame.return_to(address))?;
            site = self.sites.get(self.frame.pc(), Stop::Called)?;
            // The kernel does not tell where the frames are.
            chain.push(self.frame.pc().wrapping_sub(site.step_back.into()), 0);
            if matches!(site.info, Info::Rule(it) if self.sites.rule(it).return_register.is_none())
            {
                return Some(());
            }
        }
        None
    }

    fn is_in_go(&mut self) -> bool {
        let image = self.sites.image(self.frame.pc());
        image.is_some_and(|(image, vaddr)| image.go_function(vaddr).is_some())
    }

    /// The rule, if the frame is that of a trampoline of CPython's, and has been set up.
    fn python_trampoline(&mut self, callee: Option<u64>) -> Option<RuleId> {
        let has_record = self.frame.get(self.frame.abi.fp) == self.frame.sp();
        let is_set_up = match self.sites.arch {
            Arch::X86_64 => self.frame.sp().is_multiple_of(16),
            Arch::Arm64 => has_record,
            _ => false,
        };
        is_set_up.then(|| self.sites.python_trampoline(self.frame.pc(), callee, has_record))?
    }

    fn by_convention(&mut self, info: Info) -> Result<Site, Ending> {
        let by_record = self.by_frame_record();
        let frameless = match self.stop {
            Stop::Interrupted => self.as_frameless(info, by_record.as_ref().ok()),
            Stop::Called => None,
        };
        let is_arm = matches!(self.sites.arch, Arch::Arm | Arch::Arm64);
        let (caller, site) = match (frameless, by_record) {
            (Some(step), _) => step,
            (None, Ok(step)) => {
                self.is_sp_exact = !is_arm;
                step
            }
            _ if self.is_in_first_function(info) => return Err(Ending::FirstFrame),
            (None, Err(cut)) => return Err(cut.unwrap_or(info.ending())),
        };
        (self.frame, self.stop) = (caller, Stop::Called);
        Ok(site)
    }

    fn return_site(&mut self, address: u64) -> Option<Site> {
        self.sites.get(address, Stop::Called).filter(|site| site.may_be_returned_to)
    }

    /// The caller, from the frame record that the frame pointer points at. Fails if the record is
    /// plausible but lies beyond the stack copy.
    fn by_frame_record(&mut self) -> Result<(Frame, Site), Option<Ending>> {
        const LARGEST_LIKELY_FRAME: u64 = 64 << 10;
        let (abi, word) = (self.frame.abi, self.stack.word_size);
        // The frame pointer, and how many words below it the record begins.
        let layouts: &[_] = match abi.arch {
            // Thumb's, LLVM's for ARM, and GCC's for ARM.
            Arch::Arm => &[(THUMB_FP, 0), (abi.fp, 0), (abi.fp, 1)],
            Arch::Riscv64 => &[(abi.fp, 2)],
            _ => &[(abi.fp, 0)],
        };
        let mut cut = None;
        for &(fp, below) in layouts {
            let record = self.frame.get(fp).wrapping_sub(below * word) & self.stack.address_mask;
            let Some(height) = record.checked_sub(self.frame.sp()) else { continue };
            let read = |index: u64| self.stack.word(record.wrapping_add(index * word));
            match (read(0), read(1)) {
                _ if !record.is_multiple_of(word) => {}
                (Ok(outer_fp), Ok(return_address)) => {
                    let mut caller = self.frame;
                    caller.set(fp, outer_fp);
                    caller.set(abi.sp, record.wrapping_add(2 * word));
                    caller.return_to(return_address);
                    if let Some(site) = self.return_site(caller.pc()) {
                        return Ok((caller, site));
                    }
                }
                (_, beyond) if height < LARGEST_LIKELY_FRAME => cut = beyond.err(),
                _ => {}
            }
        }
        Err(cut)
    }

    /// The caller, if the interrupted function has no frame record of its own: it is a leaf or a
    /// stub, or is in its prologue or epilogue.
    fn as_frameless(
        &mut self,
        info: Info,
        by_record: Option<&(Frame, Site)>,
    ) -> Option<(Frame, Site)> {
        let (abi, pc, word) = (self.frame.abi, self.frame.pc(), self.stack.word_size);
        let mut caller = self.frame;
        if abi.link.is_none() && self.stack.word(caller.sp()) == Ok(caller.get(abi.fp)) {
            // Between pushing the frame pointer and setting it.
            caller.set(abi.sp, caller.sp().wrapping_add(word));
        }
        let address = caller.fresh_return_address(self.stack).ok()?;
        let site = self.return_site(address)?;
        caller.return_to(address);
        let is_genuine = match abi.link {
            None => {
                caller.set(abi.sp, caller.sp().wrapping_add(word));
                self.may_have_called(address, pc)
            }
            Some(_) if by_record.is_some_and(|(outer, _)| outer.pc() == address) => false,
            // Once a function has made a call, the link register points into that function.
            Some(_)
                if site.info != info
                    || self.sites.space.find(address) != self.sites.space.find(pc) =>
            {
                true
            }
            Some(_) => match (self.function_at(pc), self.function_at(address.wrapping_sub(2))) {
                (None, None) => false,
                (own, other) => own.map(|it| it.0) != other.map(|it| it.0),
            },
        };
        is_genuine.then_some((caller, site))
    }

    /// Whether the x86 call before `return_address` can have called the function that contains
    /// `pc`. The word at the stack pointer may be stale, from an earlier call.
    fn may_have_called(&mut self, return_address: u64, pc: u64) -> bool {
        let Some(Call::Relative(distance)) =
            self.sites.code(return_address).and_then(|it| it.call())
        else {
            return true;
        };
        let target = return_address.wrapping_add_signed(distance.into());
        if self.sites.image(target).is_some_and(|(image, vaddr)| image.is_in_plt(vaddr)) {
            return true;
        }
        match self.function_at(pc) {
            Some((start, _)) => start == target,
            None => {
                let has_rule = |site: Site| matches!(site.info, Info::Rule(_));
                self.sites.space.find(pc).is_some_and(|it| (it.start..=pc).contains(&target))
                    && !self.sites.get(target, Stop::Interrupted).is_some_and(has_rule)
            }
        }
    }

    /// The function that contains `address`, and its start address.
    fn function_at(&self, address: u64) -> Option<(u64, Symbol<'b>)> {
        let location = self.sites.libraries.locate(self.sites.space.find(address)?, address);
        let symbol = location.symbol?;
        Some((address.wrapping_sub(location.vaddr).wrapping_add(symbol.start), symbol))
    }

    /// Whether the frame is in start-up code, which is written by hand and often has no tables.
    fn is_in_first_function(&mut self, info: Info) -> bool {
        const LONGEST_START: u64 = 0x80;
        const THREAD_STARTS: [&[u8]; 5] =
            [b"clone", b"__clone", b"__clone3", b"__bionic_clone", b"__start_thread"];
        let is_called = self.stop == Stop::Called;
        let pc = self.frame.pc().wrapping_sub(2 * u64::from(is_called));
        let function = self.function_at(pc);
        let Some((image, vaddr)) = self.sites.image(pc) else { return false };
        let thumb_bit = u64::from(image.arch() == Arch::Arm);
        let entry_point = image.elf().entry_point() & !thumb_bit;
        match function {
            Some((_, symbol)) if THREAD_STARTS.contains(&symbol.name) => is_called,
            Some((_, symbol)) => symbol.start == entry_point || symbol.name == b"_dl_start_user",
            None => {
                vaddr.wrapping_sub(entry_point) < LONGEST_START
                    || is_called && info == Info::CantUnwind
            }
        }
    }
}

fn restores_return_address(rule: &Rule) -> bool {
    rule.return_register.is_some_and(|register| {
        rule.slot(register).is_some() || rule.computed.iter().any(|it| it.0 == register)
    })
}

/// Works out the stack pointer of a frame that was reached by a frame record: its frame pointer
/// points at the slot in which `rule` says that the previous one is saved.
fn recover_sp(frame: &mut Frame, rule: &Rule) -> bool {
    let abi = frame.abi;
    match (&rule.cfa, rule.slot(abi.fp)) {
        (&Value::Register(base, size), Some(slot)) if base == abi.sp => {
            let sp = frame.get(abi.fp).wrapping_sub(size.wrapping_add(slot.into()) as u64);
            let is_likely = sp.wrapping_sub(frame.sp()) < 1 << 20;
            if is_likely {
                frame.set(abi.sp, sp);
            }
            is_likely
        }
        (&Value::Register(base, _), _) => base != abi.sp,
        _ => false,
    }
}
