//! Unwinding that matches upstream's results, frame for frame.
//!
//! Where the tables fail, it assumes that the pc is at a function's entry. The resulting frame is
//! kept if the tables can unwind it in turn.

use super::machine::{Frame, Stack};
use super::rule::Popped;
use super::sites::{Info, Sites, Stop};
use super::{Chain, Ending};

const MAX_FRAMES: usize = 512;

pub fn walk(frame: Frame, stack: &Stack, sites: &mut Sites, chain: &mut Chain) -> Ending {
    let ending = follow(frame, stack, sites, chain);
    // A frame in no mapping is probably garbage, and so are those that it led to.
    let mapped = chain.ips.iter().take_while(|&&ip| sites.space.find(ip).is_some()).count();
    chain.truncate(mapped.max(1));
    ending
}

fn follow(mut frame: Frame, stack: &Stack, sites: &mut Sites, chain: &mut Chain) -> Ending {
    // The failure that was skipped by guessing the current frame.
    let mut guessed_past = None;
    while chain.len() < MAX_FRAMES {
        let (pc, sp) = (frame.pc(), frame.sp());
        let site = sites.get(pc, if chain.len() == 0 { Stop::Interrupted } else { Stop::Called });
        chain.push(pc.wrapping_sub(site.map_or(0, |site| site.step_back.into())), sp);
        let step = match site.map(|site| site.info) {
            Some(Info::Rule(rule) | Info::Likely(rule)) => {
                sites.rule(rule).apply(&mut frame, stack, Popped::Fail)
            }
            // As upstream does, report the error of the DWARF lookup, which came first.
            Some(Info::CantUnwind) if sites.image(pc).is_some_and(|it| it.0.has_dwarf()) => {
                return Ending::NoUnwindInfo;
            }
            Some(Info::CantUnwind) => return Ending::FirstFrame,
            Some(info) => Err(info.ending()),
            None => Err(guessed_past.unwrap_or(Ending::NoMapping(pc))),
        };
        match step {
            Ok(_) if frame.pc() == 0 => return Ending::FirstFrame,
            Ok(_) if (frame.pc(), frame.sp()) == (pc, sp) => return Ending::RepeatedFrame,
            Ok(dex_pc) => {
                guessed_past = None;
                if let Some(dex_pc) = dex_pc.filter(|_| chain.len() < MAX_FRAMES) {
                    chain.push(dex_pc, frame.sp());
                }
            }
            Err(ending) if guessed_past.is_some() => {
                chain.truncate(chain.len() - 1);
                return ending;
            }
            Err(ending) => match frame.fresh_return_address(stack) {
                Ok(guess) if guess != pc && chain.len() < MAX_FRAMES => {
                    frame.return_to(guess);
                    guessed_past = Some(ending);
                }
                _ => return ending,
            },
        }
    }
    Ending::TooDeep
}
